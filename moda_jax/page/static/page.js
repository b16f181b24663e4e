// What the keys and buttons do. The server holds all that lasts, and a text stays until it has saved.

import { answerText, byId, say } from "./elements.js";
import { Form } from "./form.js";
import { currentView, showDisputes, showEnd, showItem, showProgress, showView } from "./views.js";

const RULING = "ruling";
const POLL_MS = 1500;
const WAIT_MS = 50;
const SILENT = "Moda does not answer. Every earlier label is saved. Run the same command, and open the address that it prints.";

async function post(address, body = {}) {
  const failed = () => Promise.reject(new Error(SILENT));
  const response = await fetch(address, { method: "POST", body: JSON.stringify(body) }).catch(failed);
  const answer = await response.json().catch(failed);
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

const study = await post("study");
const form = new Form(byId("questions"), study.questions, () => act(() => save({ picked: form.picked })));
const undone = [];
let coder = sessionStorage.getItem("coder") ?? study.coder;
let item = null;
let progress = null;
let isBusy = false;
let skipWarned = null;
let wantsReport = false;

const author = () => (item?.others ? RULING : coder);
const earlier = () => progress.own.findLast((draw) => currentView() !== "labelling" || draw < item.draw);

// One thing at a time: a key that is pressed before the next text shows is not meant for it.
async function act(action) {
  if (isBusy) return;
  isBusy = true;
  say(byId("error"), "");
  try {
    await action();
  } catch (error) {
    say(byId("error"), error.message);
  } finally {
    isBusy = false;
  }
}

function update(latest) {
  progress = latest;
  showProgress(progress, study, coder);
  showEnd(progress, study, Boolean(item));
  if (wantsReport && progress.has_report) location.assign("report");
  wantsReport &&= progress.is_adapting;
}

async function show(answer, name) {
  while (answer.is_waiting) {
    showView("waiting");
    update(answer.progress);
    await new Promise((resolve) => setTimeout(resolve, WAIT_MS));
    answer = await post("open", { coder });
  }
  if (name === RULING && !answer.item) return listDisputes();
  item = answer.item;
  update(name === RULING ? await post("progress", { coder }) : answer.progress);
  say(byId("error"), answer.conflict ?? "");
  if (!item) return toEnd();
  showView("labelling");
  showItem(item);
  form.show(item);
  byId("back").disabled = name !== RULING && earlier() === undefined;
  byId("forward").disabled = name === RULING || !item.cells.every(Boolean);
  byId("undo").disabled = !undone.length;
  byId("skip").hidden = name === RULING;
  byId("confirm").hidden = !form.needsConfirming;
}

async function open(draw = null, name = coder) {
  await saveNote();
  await show(await post("open", { coder: name, draw }), name);
}

async function save(labels) {
  const { draw, cells } = item;
  const name = author();
  const request = { coder: name, draw, was: cells, note: byId("note").value, ...labels };
  const answer = await post("save", request).catch((error) => Promise.reject(new Error(`Not saved. ${error.message}`)));
  form.drafts.clear();
  if (answer.saved) {
    undone.push({ coder: name, draw, was: answer.saved, cells, note: request.note, stays: true });
    const said = labels.picked?.filter(Boolean).map(answerText).join(" · ") ?? "skipped";
    byId("last").textContent = `Saved text ${draw + 1}: ${said}`;
  }
  await show(answer, name);
}

async function saveNote() {
  const note = byId("note").value;
  if (!item || note === item.note) return;
  const request = { coder: author(), draw: item.draw, was: item.cells, cells: item.cells, note, stays: true };
  const { conflict, item: latest } = await post("save", request);
  // Another tab has labelled the text since, so the note goes beside that label.
  if (conflict) await post("save", { ...request, was: latest.cells, cells: latest.cells });
  item.note = note;
}

async function skip() {
  if (item.others) return;
  if (form.isTouched && skipWarned !== item) {
    skipWarned = item;
    throw new Error("Skipping drops this text's answers. Skip again if you mean it.");
  }
  await save({ is_skipped: true });
}

async function undo() {
  if (!undone.length) return;
  await saveNote();
  const answer = await post("save", undone.at(-1));
  byId("last").textContent = "";
  await show(answer, undone.pop().coder);
}

async function back() {
  if (item?.others) return listDisputes();
  if (earlier() !== undefined) await open(earlier());
}

async function forward() {
  if (!byId("forward").disabled) await open(progress.own.find((draw) => draw > item.draw));
}

async function listDisputes() {
  await saveNote();
  update(await post("progress", { coder }));
  const { items } = await post("disagreements");
  showDisputes(items, study.questions, (draw) => act(() => open(draw, RULING)));
  showView("disagreements");
  document.querySelector("#disputes button:not(.ruled), #leave-disagreements").focus();
}

async function toEnd() {
  await saveNote();
  showView("end");
  document.activeElement.blur(); // One Enter too many must not start anything.
}

function showName() {
  byId("to-name").textContent = coder || "Add your name";
  byId("name-input").value = coder;
}

const COMMANDS = {
  back,
  forward,
  undo,
  skip,
  "end-back": back,
  "to-end": toEnd,
  "to-disagreements": listDisputes,
  "to-unruled": listDisputes,
  "leave-disagreements": () => open(),
  "to-skipped": () => open(progress.skipped[0]),
  "to-gaps": () => open(progress.gaps[0]),
  more: async () => (item ? open() : show(await post("more", { coder }), coder)),
  async finish() {
    wantsReport = true;
    update(await post("finish", { coder }));
  },
};
for (const [id, command] of Object.entries(COMMANDS)) byId(id).onclick = () => act(command);
byId("confirm").onclick = () => form.confirm();
byId("to-help").onclick = () => byId("help").showModal();
byId("close-help").onclick = () => byId("help").close();
byId("to-name").onclick = () => {
  byId("adopt-line").hidden = Boolean(coder) || !progress.own.length;
  byId("adopt").checked = !byId("adopt-line").hidden;
  byId("name").showModal();
};
byId("name-form").onsubmit = (event) => {
  event.preventDefault();
  const name = byId("name-input").value.trim();
  if (!name || name.toLowerCase() === RULING) return;
  byId("name").close();
  act(async () => {
    await saveNote();
    sessionStorage.setItem("coder", (coder = name));
    undone.length = 0;
    form.drafts.clear();
    showName();
    await show(await post("open", { coder, adopts: byId("adopt").checked }), coder);
  });
};
// A clicked button must not keep the focus, or Enter and Space would press it again.
byId("labelling").onmousedown = (event) => {
  if (event.target.closest("button")) event.preventDefault();
};

// By its place on the keyboard if the layout is not Latin, and for digits, which some layouts shift.
function keyOf({ key, code }) {
  const place = /^(?:Digit|Numpad|Key)(\w)$/.exec(code)?.[1].toLowerCase();
  if ("/?".includes(key) || /^[\da-z]$/i.test(key) || key.length > 2) return key.length > 1 ? key : key.toLowerCase();
  return /\d/.test(place) || !/^[ -~]$/.test(key) ? (place ?? key) : key;
}

function scroll(id, pages) {
  byId(id).scrollBy({ top: pages * byId(id).clientHeight * 0.85, behavior: "smooth" });
}

function actionFor(event) {
  const { target } = event;
  const key = keyOf(event);
  if (target.matches("#note, [type=search]")) {
    const leaves = key === "Escape" || (key === "Enter" && target.id === "note" && !event.shiftKey);
    return leaves && (() => (byId("text").focus(), act(saveNote)));
  }
  if (target.matches("button, a") && ["Enter", " "].includes(key)) return null;
  const anywhere = { ArrowLeft: () => act(back), u: () => act(undo), "?": byId("to-help").onclick };
  if (currentView() !== "labelling") return anywhere[key];
  const keys = {
    ...anywhere,
    ArrowRight: () => act(forward),
    s: () => act(skip),
    n: () => byId("note").focus(),
    "/": () => form.search(),
    " ": () => scroll("text", event.shiftKey ? -1 : 1),
    ...(byId("questions").scrollHeight > byId("questions").clientHeight && {
      PageUp: () => scroll("questions", -1),
      PageDown: () => scroll("questions", 1),
    }),
    Enter: () => form.confirm(),
    ...(form.asked.length > 1 && { ArrowUp: () => form.move(-1), ArrowDown: () => form.move(1) }),
  };
  if (target.matches("[type=number]")) return !(target.value && /Left|Right/.test(key)) && keys[key];
  return keys[key] ?? (key.length === 1 && (() => form.press(key)));
}

document.onkeydown = (event) => {
  const isOurs = !(event.ctrlKey || event.metaKey || event.altKey || event.isComposing);
  const isInSearch = event.target.type === "search" && event.key === "Enter";
  if (!isOurs || isInSearch || document.querySelector("dialog[open]")) return;
  const action = actionFor(event);
  if (!action) return;
  event.preventDefault();
  // A key that is held down must not label one text after another.
  if (!isBusy && (!event.repeat || event.key === " ")) action();
};

async function poll() {
  const latest = !isBusy && !document.hidden && (await post("progress", { coder }).catch(() => null));
  if (!latest || isBusy || !(latest.done >= progress?.done)) return;
  if (latest.has_reached_width && !progress.has_reached_width && !form.isTouched) await act(() => open());
  else update(latest);
}

document.title = `${study.file} · Moda`;
showName();
await act(() => open());
if (!coder && progress?.coders.length) byId("name").showModal();
setInterval(poll, POLL_MS);
window.addEventListener("beforeunload", (event) => {
  if (item && byId("note").value !== item.note) event.preventDefault();
});
