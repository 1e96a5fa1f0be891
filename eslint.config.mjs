import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["build/", "editors/"] },
  js.configs.recommended,
  { files: ["web/*.js"], languageOptions: { sourceType: "script", globals: globals.browser } },
  {
    files: ["web/dashboard/*.js"],
    languageOptions: { sourceType: "module", globals: { ...globals.browser, makeSortable: "readonly" } },
  },
];
