// Building and updating elements. Strings only ever become text.

// h("a", {href, onclick}, "text", child...). False and null attributes and children are left out.
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value === false || value == null) continue;
    if (name === "style") {
      for (const entry of Object.entries(value)) element.style.setProperty(...entry);
    } else if (name.startsWith("on") || name === "checked") {
      element[name] = value;
    } else {
      element.setAttribute(name, value === true ? "" : value);
    }
  }
  element.append(...nodes(children));
  return element;
}

function nodes(children) {
  return children
    .flat(Infinity)
    .filter((child) => child !== false && child != null && child !== "")
    .map((child) => (child instanceof Node ? child : document.createTextNode(child)));
}

const keyOf = (node) => node.dataset?.key;

// Makes `parent` look as if it had these children, but keeps the nodes that it has, and with them
// the focus, a selection and a playing video. Children with a data-key are matched by it.
export function patch(parent, ...children) {
  const wanted = nodes(children);
  const keys = new Set(wanted.map(keyOf));
  const keyed = new Map();
  for (const old of [...parent.children].filter(keyOf)) {
    if (keys.has(keyOf(old))) keyed.set(keyOf(old), old);
    else old.remove();
  }
  let next = parent.firstChild;
  for (const node of wanted) {
    const alike = next?.nodeName === node.nodeName && !keyOf(next);
    const old = keyOf(node) ? keyed.get(keyOf(node)) : alike && next;
    if (old) copy(node, old);
    if (old && old === next) next = next.nextSibling;
    else parent.insertBefore(old || node, next);
  }
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function copy(from, to) {
  if (from.nodeType === Node.TEXT_NODE) {
    if (to.data !== from.data) to.data = from.data;
    return;
  }
  for (const name of to.getAttributeNames()) {
    if (!from.hasAttribute(name)) to.removeAttribute(name);
  }
  for (const { name, value } of from.attributes) {
    if (to.getAttribute(name) === value) continue;
    if (name === "style") to.style.cssText = value;
    else to.setAttribute(name, value);
  }
  for (const name of ["onclick", "onchange", "onerror", "checked"]) {
    if (name in from) to[name] = from[name];
  }
  patch(to, ...from.childNodes);
}

// Puts these very elements into `parent`, and moves none that is in its place.
export function arrange(parent, elements) {
  const wanted = new Set(elements);
  for (const old of [...parent.children]) if (!wanted.has(old)) old.remove();
  elements.forEach((element, i) => {
    if (parent.children[i] !== element) parent.insertBefore(element, parent.children[i] ?? null);
  });
}
