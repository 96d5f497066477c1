// Times as people read and write them.
export const clamp = (value, least, most) => Math.min(Math.max(value, least), most);

/** As 1:02.50, or 1:02:03.50. */
export function formatTime(seconds, decimals = 2) {
  const rounded = Number(seconds.toFixed(decimals)), minutes = Math.floor(rounded / 60);
  const rest = (rounded % 60).toFixed(decimals).padStart(decimals ? decimals + 3 : 2, "0");
  return minutes < 60 ? `${minutes}:${rest}` : `${Math.floor(minutes / 60)}:${String(minutes % 60).padStart(2, "0")}:${rest}`;
}

/** Seconds from "3.5", "3,5", "0:03.5" or "1:02:03"; otherwise NaN. */
export function parseTime(text) {
  if (!/^(\d+:){0,2}(\d+[.,]?\d*|[.,]\d+)$/.test(text.trim())) return NaN;
  return text.replace(",", ".").split(":").reduce((sum, part) => 60 * sum + Number(part), 0);
}
