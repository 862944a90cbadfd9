// Drawing. A page describes itself afresh for each update, and only what differs is touched, so that
// focus, selection and scroll positions stay. A string only ever becomes a text node or an attribute.

const SVG = 'http://www.w3.org/2000/svg';
// Control characters, those that reorder the text around them, and spaces that have no width.
const UNSEEN = /(?![\n\t])[\p{Cc}\p{Bidi_Control}\u00ad\u200b\u2060\ufeff]/gu;

/** @type {WeakMap<Node, {key: string, attributes: Attributes}>} */
const drawn = new WeakMap();

/**
 * Describes an element, such as `td.number`. Besides attributes it takes `key`, which names it among
 * its siblings; `onEVENT`; `style`, as an object; and `arrive`, to take the focus when it appears.
 * @param {string} selector
 * @param {Attributes | null} [attributes]
 * @param {Child[]} children
 * @returns {Sketch}
 */
export function h(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split('.');
  return { tag, attributes: { class: classes.join(' ') || null, ...attributes }, children };
}

/**
 * Makes the children of `parent` what `children` describes.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function draw(parent, ...children) {
  const wanted = keyed(children, '', new Map());
  /** @type {Map<string, ChildNode>} */
  const kept = new Map();
  for (const node of [...parent.childNodes]) {
    const key = drawn.get(node)?.key ?? '';
    if (wanted.has(key)) kept.set(key, node);
    else node.remove();
  }
  let next = parent.firstChild;
  for (const [key, child] of wanted) {
    const node = kept.get(key) ?? create(parent, child);
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
    update(node, key, child);
  }
}

/**
 * A child without a key goes by its place, in which absent ones count too.
 * @param {Child[]} children
 * @param {string} path
 * @param {Map<string, Sketch | string>} found
 */
function keyed(children, path, found) {
  children.forEach((child, place) => {
    if (Array.isArray(child)) {
      keyed(child, `${path}${place}/`, found);
    } else if (typeof child === 'string' || typeof child === 'number') {
      found.set(`${path}${place}`, legible(String(child)));
    } else if (child) {
      let key = `${path}${child.tag} ${child.attributes.key ?? place}`;
      while (found.has(key)) key += '\0';
      found.set(key, child);
    }
  });
  return found;
}

/** @param {string} text */
function legible(text) {
  return text.replaceAll('\r\n', '\n').replace(UNSEEN, (it) => `\\u{${it.charCodeAt(0).toString(16)}}`);
}

/**
 * @param {Element} parent
 * @param {Sketch | string} child
 */
function create(parent, child) {
  if (typeof child === 'string') return document.createTextNode('');
  const isSvg = child.tag === 'svg' || parent.namespaceURI === SVG;
  return isSvg ? document.createElementNS(SVG, child.tag) : document.createElement(child.tag);
}

/**
 * @param {Node} node
 * @param {string} key
 * @param {Sketch | string} child
 */
function update(node, key, child) {
  const before = drawn.get(node)?.attributes;
  if (typeof child === 'string') {
    drawn.set(node, { key, attributes: {} });
    if (node.nodeValue !== child) node.nodeValue = child;
    return;
  }
  const element = /** @type {HTMLElement} */ (node);
  const { attributes } = child;
  drawn.set(node, { key, attributes });
  for (const name of Object.keys({ ...before, ...attributes })) {
    if (attributes[name] !== before?.[name]) assign(element, name, attributes[name]);
  }
  draw(element, ...child.children);
  if (attributes.arrive && !before) queueMicrotask(() => element.focus());
}

/**
 * @param {HTMLElement} element
 * @param {string} name
 * @param {unknown} value
 */
function assign(element, name, value) {
  if (name === 'key' || name === 'arrive') return;
  if (name === 'style') Object.assign(element.style, value);
  else if (name === 'value' || name.startsWith('on')) Object.assign(element, { [name]: value ?? null });
  else if (value === null || value === undefined || value === false) element.removeAttribute(name);
  else element.setAttribute(name, String(value));
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}
