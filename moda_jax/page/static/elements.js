// Users' text only ever becomes text nodes: nothing here parses HTML.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child || child === 0));
  return made;
}

export function say(target, text) {
  target.textContent = text;
  target.hidden = !text;
}

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

// A coder's answer to one question, in words. `null` is no label, and an empty list no code.
export const answerText = (picked) => (picked ? picked.join(", ") || "none" : "skipped");
