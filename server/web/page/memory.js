// What this browser keeps for the page. Where it may keep nothing, that lasts until a reload.

const held = new Map();

export function recall(name, usual) {
  try {
    return JSON.parse(localStorage.getItem(name)) ?? usual;
  } catch {
    return held.get(name) ?? usual;
  }
}

export function remember(name, value) {
  try {
    localStorage.setItem(name, JSON.stringify(value));
  } catch {
    held.set(name, value);
  }
}
