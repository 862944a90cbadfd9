// Requests to the node. The token stays in this tab and travels in a header, so no other site's
// request can carry it.

const TOKEN = 'tenure-token';

/** The node's refusal; or, with the code `no_answer`, its silence. */
export class Refusal extends Error {
  /**
   * @param {string} code
   * @param {string} message
   */
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

/** @param {string | null} secret */
export function setToken(secret) {
  if (secret === null) sessionStorage.removeItem(TOKEN);
  else sessionStorage.setItem(TOKEN, secret);
}

export function hasToken() {
  return sessionStorage.getItem(TOKEN) !== null;
}

/**
 * @param {string} name
 * @param {Record<string, string>} query
 * @param {AbortSignal} signal
 */
export function view(name, query, signal) {
  return request(`console/views/${name}?${new URLSearchParams(query)}`, { signal });
}

/**
 * @param {string} path
 * @param {object} body
 */
export function post(path, body) {
  // A browser sends a request again by itself when its connection breaks.
  const headers = { 'Idempotency-Key': crypto.getRandomValues(new Uint32Array(4)).join('-') };
  return request(`api/v1/${path}`, { method: 'POST', headers, body: JSON.stringify(body) });
}

/**
 * @param {string} url
 * @param {RequestInit} options
 * @returns {Promise<any>}
 */
async function request(url, options) {
  const token = sessionStorage.getItem(TOKEN);
  const headers = { 'Content-Type': 'application/json', ...(token && { Authorization: `Bearer ${token}` }) };
  let response, answer;
  try {
    response = await fetch(url, { ...options, headers: { ...headers, ...options.headers } });
    answer = await response.json();
  } catch {
    // A proxy's page of excuses is no answer either.
    throw new Refusal('no_answer', 'the node did not answer');
  }
  if (!response.ok) throw new Refusal(String(answer?.error), String(answer?.message));
  return answer;
}
