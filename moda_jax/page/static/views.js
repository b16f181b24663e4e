// Showing what the server sent. Nothing here sends anything back.

import { answerText, byId, counted, element, say } from "./elements.js";

const VIEWS = ["labelling", "waiting", "disagreements", "end"];
const LONG_TEXT = 600;

export function showView(name) {
  for (const view of VIEWS) byId(view).hidden = view !== name;
}

export const currentView = () => VIEWS.find((view) => !byId(view).hidden);

const widthText = ({ is_share }, width) => (is_share ? `${(100 * width).toFixed(1)} points` : width.toPrecision(2));

export function showProgress(progress, study, coder) {
  const { done, goal, own, coders, widths, wanted_width: wanted } = progress;
  const yours = coders.length > 1 ? ` · ${own.length.toLocaleString("en")} yours` : "";
  const total = wanted ? "" : ` of ${goal.toLocaleString("en")}`;
  byId("count").textContent = `${done.toLocaleString("en")}${total} done${yours}`;
  const widest = widths.reduce((most, each) => (each.now / each.span > most.now / most.span ? each : most), widths[0]);
  const subject = widths.length > 1 ? `Widest interval (${widest.variable})` : "Interval width";
  byId("width").textContent = widest
    ? `${subject}: ${widthText(widest, widest.now)} now, ${widthText(widest, widest.later)} with ${study.more} more labels` +
      (progress.has_model ? "" : " (no model yet)") +
      (wanted ? `. Goal: ${widthText(widest, wanted)}` : "")
    : "";
  byId("progress").value = wanted ? (widest ? (wanted / widest.now) ** 2 : 0) : done / goal;
  byId("to-disagreements").hidden = coders.length < 2;
  byId("unruled").textContent = progress.unruled || "";
  byId("coders").replaceChildren(...coders.map((value) => element("option", { value })));
  const others = coders.filter((name) => name.toLowerCase() !== coder.toLowerCase());
  const isNew = coder && others.length && !own.length;
  const welcome = `${coder} is a new coder, beside ${others.join(", ")}. If you have labelled here before, click your name to correct it.`;
  say(byId("problems"), [...progress.problems, isNew && welcome].filter(Boolean).join("\n"));
}

export function showItem(item) {
  const text = byId("text");
  text.replaceChildren(...item.texts.map((each) => element("p", { dir: "auto" }, each)));
  text.classList.toggle("long", item.texts.join("").length > LONG_TEXT);
  text.scrollTop = 0;
  text.focus({ preventScroll: true });
  const isSkipped = item.cells.every(Boolean) && !item.picked.some(Boolean);
  const state = item.others ? "ruling" : isSkipped ? "skipped" : item.cells.every(Boolean) && "labelled";
  byId("place").textContent = [`Text ${(item.draw + 1).toLocaleString("en")}`, state].filter(Boolean).join(" · ");
  const pairs = item.shown.map(([name, cell]) => [element("dt", {}, name), element("dd", { dir: "auto" }, cell)]);
  byId("shown").replaceChildren(...pairs.flat());
  byId("note").value = item.note;
}

export function showDisputes(items, questions, onOpen) {
  const lines = items.map((item) => {
    const said = item.disputed.map((number) => {
      const answers = item.others.map(([coder, picked]) => `${coder || "No name"}: ${answerText(picked[number])}`);
      const ruling = item.picked[number] ? ` → ruled ${answerText(item.picked[number])}` : "";
      const column = questions.length > 1 ? `${questions[number].column} — ` : "";
      return element("span", { className: "said" }, column + answers.join(" · ") + ruling);
    });
    const className = item.disputed.every((number) => item.picked[number]) ? "ruled" : "";
    const text = element("span", { dir: "auto" }, item.texts[0]);
    return element("li", {}, element("button", { className, onclick: () => onOpen(item.draw) }, text, ...said));
  });
  byId("disputes").replaceChildren(...(lines.length ? lines : [element("li", {}, "The coders agree so far.")]));
}

export function showEnd(progress, study, hasMore) {
  const { done, skipped, unruled, is_adapting: isAdapting, has_report: hasReport } = progress;
  const reason = progress.has_reached_width ? "The interval is narrow enough" : "All done";
  byId("end-title").textContent = hasMore ? "Stop here?" : reason;
  byId("end-summary").textContent =
    `${counted(done - skipped.length, "label")} saved in ${study.file}.` +
    (hasMore ? " You can stop at any point, and the same command goes on from here." : "");
  const lines = {
    "end-skipped": skipped.length && `${counted(skipped.length, "text")} skipped. The intervals must allow for any label there, so they are wider.`,
    "end-gaps": progress.gaps.length && `${counted(progress.gaps.length, "text")} left open before the last label, which counts as skipped.`,
    "end-unruled": unruled && `${counted(unruled, "disagreement")} without a ruling. The majority decides those, or the mean of ratings.`,
  };
  for (const [id, text] of Object.entries(lines)) {
    byId(id).hidden = !text;
    byId(id).firstChild.textContent = text;
  }
  byId("finish").hidden = hasReport;
  byId("finish").disabled = isAdapting;
  byId("report").hidden = !hasReport;
  byId("more").hidden = !(hasMore || progress.can_grow);
  byId("more").textContent = hasMore ? "Go on labelling" : `Label ${study.more} more`;
  byId("end-note").textContent = isAdapting
    ? "The model is reading the whole table. That can take minutes, and the report opens when it is ready."
    : `The report shows the estimates, so leave it until all the labelling is done. It goes to ${study.result}.`;
}
