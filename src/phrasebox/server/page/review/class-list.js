// The list of classes, with what teaching measured for each. The chosen one is the class of the next box drawn.

import { byId, coloured, html } from "../elements.js";
import { report } from "../notice.js";
import { counted, namesIn, percent } from "../words.js";
import { addClass, editClass } from "./class-dialog.js";
import { focusPhoto } from "./focus.js";
import { classIndex, onProject, project } from "./project.js";

const list = byId("classes");
let chosenId = null;
let shown = "";

export const chosenClass = () => (classIndex(chosenId) >= 0 ? chosenId : (project.classes[0]?.id ?? null));

export function chooseClass(id) {
  chosenId = id;
  for (const button of list.querySelectorAll(".choice")) button.ariaPressed = Number(button.dataset.id) === chosenClass();
}

const remark = (words) => html("span", { class: "remark" }, words);

function figuresOf(kind) {
  const figures = project.lesson?.classes.find(({ class_id }) => class_id === kind.id);
  if (!figures && kind.unusable_examples) return [remark(`The model sees nothing in ${counted(kind.unusable_examples, "example")}`)];
  if (!figures) return kind.unreadable && !kind.examples ? [remark("Needs an example box")] : [];
  const measured = ["precision", "recall"].filter((name) => figures[name] !== null).map((name) => meter(name, figures[name]));
  return [...measured, ...(figures.too_few ? [remark("Too few photos to be sure")] : [])];
}

function meter(name, share) {
  const element = html("span", { class: "meter" }, `${name} `, html("b", {}, percent(share)));
  element.style.setProperty("--share", percent(share));
  return element;
}

function row(kind, index) {
  const choice = html(
    "button",
    { class: "choice", "data-id": kind.id, title: kind.name, onclick: () => chooseClass(kind.id) },
    html("span", { class: "number", "aria-hidden": "true" }, index < 9 ? `${index + 1}` : ""),
    html("span", { class: "name" }, kind.name),
    html("span", { class: "quiet" }, kind.boxes.toLocaleString("en")),
    html("span", { class: "figures" }, ...figuresOf(kind)),
  );
  return coloured(index, html("li", {}, choice, html("button", { class: "more", "aria-label": `Edit ${kind.name}`, onclick: () => editClass(kind) }, "⋮")));
}

onProject(() => {
  const state = JSON.stringify([project.classes, project.lesson]);
  if (state === shown) return;
  shown = state;
  const focused = [...list.querySelectorAll("button")].indexOf(document.activeElement);
  list.replaceChildren(...project.classes.map(row));
  list.querySelectorAll("button")[focused]?.focus();
  chooseClass(chosenId);
});

// Here the arrow keys move through the list, and do not nudge the selected box.
list.onkeydown = (event) => {
  const way = { ArrowUp: -1, ArrowDown: 1 }[event.key];
  if (!way) return;
  event.preventDefault();
  event.stopPropagation();
  const next = event.target.closest("li")[way > 0 ? "nextElementSibling" : "previousElementSibling"]?.querySelector(".choice");
  next?.focus();
  next?.click();
};

byId("add-class").onsubmit = async (event) => {
  event.preventDefault();
  const field = byId("new-class");
  const names = namesIn(field.value);
  field.value = ""; // At once, since keys may be pressed before the reply comes.
  focusPhoto();
  try {
    for (; names.length; names.shift()) chooseClass(await addClass({ name: names[0] }));
    report();
  } catch (refusal) {
    field.value ||= names.join(", ");
    report(refusal);
  }
};
