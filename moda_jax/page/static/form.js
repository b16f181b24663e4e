// The questions beside a text, and the answers that a coder has picked so far.

import { answerText, element } from "./elements.js";

// N, S and U are commands.
const KEYS = [..."1234567890abcdefghijklmopqrtvwxyz"];
const LETTERS = KEYS.slice(10);
const LONGEST_WITHOUT_SEARCH = 12;

function keysOf({ kind, choices }) {
  if (kind === "number") return [];
  // On a scale such as 0 to 10, a point's key is its own last digit, or X for 10 beside a 0.
  const own = choices.map(([name]) => (name === "10" ? (choices.length > 10 ? "x" : "0") : name));
  if (!choices.some(([name]) => Number.isFinite(Number(name)))) return KEYS;
  // A digit must never give another number than itself.
  return own.every((key) => KEYS.includes(key)) && new Set(own).size === own.length ? own : LETTERS;
}

export class Form {
  // `onComplete` is called once every question that is asked has an answer.
  constructor(root, questions, onComplete) {
    Object.assign(this, { root, questions, onComplete, drafts: new Map() });
  }

  show(item) {
    // Answers that were picked and not yet saved are still there on coming back to a text.
    const key = JSON.stringify([item.draw, item.cells, Boolean(item.others)]);
    if (!this.drafts.has(key)) this.drafts.set(key, structuredClone(item.picked));
    this.picked = this.drafts.get(key);
    this.isRevisit = item.cells.every(Boolean);
    this.asked = item.disputed ?? [...this.questions.keys()];
    this.parts = new Map(this.asked.map((number) => [number, this.#part(number, item.others ?? [])]));
    this.root.replaceChildren(...[...this.parts.values()].map((part) => part.section));
    this.root.scrollTop = 0;
    this.#activate(this.asked.find((number) => !this.picked[number]) ?? this.asked[0]);
  }

  get isTouched() {
    return this.picked.some(Boolean);
  }

  get needsConfirming() {
    return this.asked.length > 1 || ["codes", "number"].includes(this.questions[this.active]?.kind);
  }

  press(key) {
    const question = this.questions[this.active];
    const choice = question?.choices[keysOf(question).indexOf(key)];
    if (choice) this.#pick(this.active, choice[0]);
    return Boolean(choice);
  }

  move(step) {
    this.#activate(this.asked[this.asked.indexOf(this.active) + step] ?? this.active);
  }

  search() {
    this.parts.get(this.active)?.input?.focus();
  }

  // Accept the active question as it stands, and go on to the next one or to the next text.
  confirm() {
    const { kind } = this.questions[this.active] ?? {};
    if (kind === "codes") this.picked[this.active] ??= [];
    if (!this.picked[this.active]) return this.parts.get(this.active)?.input?.reportValidity();
    const open = this.asked.filter((number) => !this.picked[number]);
    if (open.length) return this.#activate(open.find((number) => number > this.active) ?? open[0]);
    this.#activate(this.active);
    this.onComplete();
  }

  #pick(number, name) {
    this.active = number;
    if (this.questions[number].kind !== "codes") {
      this.picked[number] = [name];
      return this.isRevisit && this.asked.length > 1 ? this.move(1) : this.confirm();
    }
    const held = this.picked[number] ?? [];
    this.picked[number] = held.includes(name) ? held.filter((each) => each !== name) : [...held, name];
    this.#activate(number);
    this.parts.get(number).buttons.get(name).scrollIntoView({ block: "nearest" });
  }

  #activate(active) {
    this.active = active;
    for (const [number, { section, buttons, input, ticked }] of this.parts) {
      if (ticked) ticked.textContent = `Ticked: ${answerText(this.picked[number] ?? [])}`;
      section.classList.toggle("active", number === active);
      for (const [name, button] of buttons) button.ariaPressed = Boolean(this.picked[number]?.includes(name));
      if (number !== active) input?.blur();
      else if (input?.type === "number") input.select();
    }
    const { section, input } = this.parts.get(active) ?? {};
    if (this.parts.size > 1) section.scrollIntoView({ block: "nearest" });
    if (input?.type === "number") input.focus();
  }

  #part(number, others) {
    const question = this.questions[number];
    const { column, kind, definition, choices, scale } = question;
    const keys = keysOf(question);
    const isBare = choices.every(([, meaning]) => !meaning);
    const isScale = isBare && kind === "points" && keys !== LETTERS;
    const buttons = new Map();
    for (const [position, [name, meaning]] of choices.entries()) {
      const button = element(
        "button",
        { className: "choice", onclick: () => this.#pick(number, name) },
        !(isScale && keys[position] === name) && element("kbd", {}, keys[position]?.toUpperCase() ?? "·"),
        element("b", { dir: "auto" }, name),
        meaning && element("small", { dir: "auto" }, meaning),
      );
      buttons.set(name, button);
    }
    const hints = { codes: "Tick all that apply, then Enter.", number: `From ${scale?.join(" to ")}.` };
    const isLong = choices.length > LONGEST_WITHOUT_SEARCH;
    const isCompact = isLong || (isBare && (choices.length > 5 || this.asked.length > 1));
    const layout = isScale ? "scale" : isCompact ? `compact ${isBare ? "" : "defined"}` : "";
    const ticked = isLong && kind === "codes" && element("p", { className: "said ticked" });
    const input = kind === "number" ? this.#numberInput(number) : isLong && this.#searchInput(number, buttons);
    const said = others.map(([coder, picked, note]) =>
      element("p", { className: "said", dir: "auto" }, `${coder || "No name"}: ${answerText(picked[number])}`, note && ` (“${note}”)`),
    );
    const heading = [element("strong", {}, column), [definition, hints[kind]].filter(Boolean).join(" ")];
    const section = element(
      "div",
      { className: "question", role: "group", ariaLabel: column },
      element("h2", { dir: "auto" }, ...heading),
      ...said,
      input,
      ticked,
      element("div", { className: `choices ${layout}` }, ...buttons.values()),
    );
    return { section, buttons, ticked, input: input || null };
  }

  #numberInput(number) {
    const [min, max] = this.questions[number].scale;
    const value = this.picked[number]?.[0] ?? "";
    const input = element("input", { type: "number", step: "any", required: true, min, max, value });
    input.ariaLabel = this.questions[number].column;
    input.oninput = () => (this.picked[number] = input.validity.valid ? [String(input.valueAsNumber)] : null);
    input.onclick = () => number === this.active || this.#activate(number);
    return input;
  }

  #searchInput(number, buttons) {
    const input = element("input", { type: "search", placeholder: "Find a label (/)", ariaLabel: "Find a label" });
    const wanted = () => input.value.trim().toLowerCase();
    const filter = () => buttons.forEach((button, name) => (button.hidden = !name.toLowerCase().includes(wanted())));
    input.oninput = filter;
    input.onkeydown = (event) => {
      if (event.key !== "Enter" || event.isComposing) return;
      const shown = [...buttons.keys()].filter((name) => !buttons.get(name).hidden);
      const name = shown.find((each) => each.toLowerCase() === wanted()) ?? shown[0];
      if (!wanted()) return this.confirm();
      if (!name) return;
      input.value = "";
      if (this.questions[number].kind !== "codes") input.blur();
      filter();
      this.#pick(number, name);
    };
    return input;
  }
}
