import type { Option, Plan, Range } from "./reports";

/** For reading only: nothing runs it. A word that is not plain is quoted, with its line breaks spelt out. */
export function commandText(words: string[]): string {
  return words.map((word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : JSON.stringify(word))).join(" ");
}

export function rangeText({ low, high }: Range, unit = 1): string {
  const figure = (value: number) => (value / unit).toLocaleString("en-US", { maximumSignificantDigits: 3 });
  return figure(low) === figure(high) ? figure(low) : `${figure(low)} to ${figure(high)}`;
}

export function durationText(seconds: Range): string {
  if (seconds.high < 120) {
    return `${rangeText(seconds)} s`;
  }
  return seconds.high < 7200 ? `${rangeText(seconds, 60)} min` : `${rangeText(seconds, 3600)} h`;
}

export function hardwareText({ gpu, gpus, nodes, offer }: Option): string {
  const place = [offer.provider, offer.region, offer.spot && "spot"].filter(Boolean).join(", ");
  return `${gpus} x ${gpu}${nodes > 1 ? ` on ${nodes} nodes` : ""}${place && ` (${place})`}`;
}

export function estimateText(plan: Plan, option: Option): string {
  if (!option.fits) {
    return "Predicted to run out of memory.";
  }
  const cost = `${rangeText(option.basis_cost)} ${plan.currency}${option.offer.price_assumed ? " at assumed prices" : ""}`;
  const tight = option.fits_with_margin ? "" : " Memory is tight.";
  return `Estimated for ${plan.basis}: ${durationText(option.basis_s)}, ${cost}.${tight}`;
}
