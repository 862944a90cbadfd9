// Numbers and times, in words.

/** @type {[string, number][]} */
const UNITS = [['d', 86_400_000], ['h', 3_600_000], ['m', 60_000], ['s', 1000]];
const WHOLE = new Intl.NumberFormat('en');
const ROUGH = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });
const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: 'medium', hourCycle: 'h23' });
const DAY = new Intl.DateTimeFormat(undefined, { month: 'short', day: 'numeric' });

let skew = 0;

/**
 * Has "ago" count by the node's clock, since the browser's may be wrong.
 * @param {string} nodeTime
 */
export function setClock(nodeTime) {
  const measured = Date.parse(nodeTime) - Date.now();
  if (Math.abs(measured - skew) > 1000) skew = measured;
}

export function now() {
  return Date.now() + skew;
}

/** @param {number} value */
export function number(value) {
  return WHOLE.format(value);
}

/** @param {number} value */
export function rough(value) {
  return ROUGH.format(value < 100 ? Math.round(value * 10) / 10 : value);
}

/**
 * @param {number} value
 * @param {string} noun
 */
export function count(value, noun) {
  return `${number(value)} ${noun}${value === 1 ? '' : 's'}`;
}

/** @param {number} value */
export function bytes(value) {
  const power = Math.min(Math.floor(Math.log2(Math.max(value, 1)) / 10), 4);
  return `${(value / 1024 ** power).toFixed(power ? 1 : 0)} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`;
}

/**
 * In its two largest units, as in `3h 5m`.
 * @param {number} millis
 */
export function span(millis) {
  const first = UNITS.findIndex(([, size]) => millis >= size);
  if (first < 0) return `${Math.round(Math.max(millis, 0))}ms`;
  const [[unit, size], lesser] = UNITS.slice(first);
  const rest = lesser ? Math.floor((millis % size) / lesser[1]) : 0;
  return `${Math.floor(millis / size)}${unit}${rest ? ` ${rest}${lesser[0]}` : ''}`;
}

/** @param {string | number} time */
export function relative(time) {
  const ahead = new Date(time).getTime() - now();
  if (Math.abs(ahead) < 1000) return 'now';
  return ahead > 0 ? `in ${span(ahead)}` : `${span(-ahead)} ago`;
}

/**
 * In the browser's zone, with the day unless that is today.
 * @param {string | number} time
 */
export function clock(time) {
  const date = new Date(time);
  const isToday = date.toDateString() === new Date(now()).toDateString();
  return isToday ? CLOCK.format(date) : `${DAY.format(date)}, ${CLOCK.format(date)}`;
}

/** @param {string} text */
export function capital(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/**
 * Spells out the white space that a page would swallow, so that two names do not look like one.
 * @param {string} name
 */
export function spelt(name) {
  return name.replace(/^ | $|(?<= ) |[^\S ]/g, (it) => `\\u{${it.charCodeAt(0).toString(16)}}`);
}

/**
 * As the command line names it: a topic keeps its prefix.
 * @param {string} destination
 */
export function queueName(destination) {
  return spelt(destination.replace(/^\/queue\//, ''));
}
