import js from "@eslint/js";
import typescript from "typescript-eslint";

export default [
  { ignores: ["out/", "eslint.config.mjs"] },
  js.configs.recommended,
  ...typescript.configs.strictTypeChecked,
  {
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      "@typescript-eslint/restrict-template-expressions": ["error", { allowNumber: true }],
      "@typescript-eslint/no-confusing-void-expression": ["error", { ignoreArrowShorthand: true }],
      "@typescript-eslint/no-floating-promises": [
        "error",
        { allowForKnownSafeCalls: [{ from: "package", package: "node:test", name: "test" }] },
      ],
    },
  },
  {
    files: ["src/*.ts"],
    ignores: ["src/extension.ts", "src/vscode_editor.ts"],
    rules: { "no-restricted-imports": ["error", { name: "vscode", message: "Go through Editor." }] },
  },
];
