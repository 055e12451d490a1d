// Keys and the selection's count. Every action is a plain form, which works without this file.

const cases = [...document.querySelectorAll(".case")];
const boxes = [...document.querySelectorAll("input[form=bulk]")];
const bulk = document.getElementById("bulk");
const all = document.getElementById("all");

const current = () => document.activeElement.closest(".case");
const selected = () => boxes.filter((box) => box.checked).length;

// The button that Enter presses, and where Escape returns to.
let armed = null;

function move(step) {
  const next = cases[current() ? cases.indexOf(current()) + step : 0];
  next?.focus({ preventScroll: true });
  next?.scrollIntoView({ block: "nearest" });
}

function arm(decision) {
  const from = current() ?? (bulk ? null : cases[0]);
  const form = selected() ? bulk : from?.querySelector("form");
  if (!form) return;
  form.elements.reason.focus();
  armed = { button: form.querySelector(`button[value=${decision}]`), from };
  armed.button.classList.add("armed");
  form.elements.reason.placeholder = `Reason, then Enter to ${armed.button.textContent.toLowerCase()}`;
}

function disarm() {
  if (!armed) return;
  armed.button.classList.remove("armed");
  armed.button.form.elements.reason.placeholder = "Your reason";
  armed = null;
}

function count() {
  bulk.querySelector("output").value = `${selected()} selected`;
  all.checked = selected() > 0 && selected() === boxes.length;
  all.indeterminate = selected() > 0 && !all.checked;
  for (const button of bulk.elements.decision) button.disabled = !selected();
}

const keys = {
  j: () => move(1),
  k: () => move(-1),
  x: () => current()?.querySelector("input[form=bulk]")?.click(),
  "*": () => all?.click(),
  a: () => arm("approved"),
  r: () => arm("rejected"),
  o: () => current()?.querySelector("h2 a")?.click(),
  n: () => document.querySelector("a[rel=next]")?.click(),
  p: () => document.querySelector("a[rel=prev]")?.click(),
  "/": () => document.getElementById("lookup")?.focus(),
};
const keysInFields = {
  Enter: () => armed?.button.click(),
  Escape: (field) => {
    const back = armed?.from ?? current();
    field.blur();
    back?.focus();
  },
};

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (event.target.matches("input:not([type=checkbox])")) {
    keysInFields[event.key]?.(event.target);
  } else if (event.key in keys) {
    event.preventDefault();
    keys[event.key]();
  }
});
document.addEventListener("focusout", disarm);

// A second press while the first is being signed would record the decision twice.
let sent = false;
document.addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  if (sent) event.preventDefault();
  sent = true;
  if (bulk && event.target.closest(".case")) {
    const ticked = boxes.filter((box) => box.checked && !event.target.closest(".case").contains(box));
    sessionStorage.setItem("ticked", JSON.stringify(ticked.map((box) => box.value)));
  }
  event.target.setAttribute("aria-busy", "true");
});
addEventListener("pageshow", () => (sent = false));

// A decision puts the next card under the pointer, where the rest of a double click would land.
// So on the page that follows, that spot takes no click until the pointer leaves it or time passes.
const SPOT_PIXELS = 8;
const SPOT_MILLISECONDS = 3000;
let spot = JSON.parse(sessionStorage.getItem("spot"));
sessionStorage.removeItem("spot");
setTimeout(() => (spot = null), SPOT_MILLISECONDS);
const onSpot = (event) =>
  spot && Math.hypot(event.screenX - spot.x, event.screenY - spot.y) <= SPOT_PIXELS;

addEventListener("mousemove", (event) => {
  if (!onSpot(event)) spot = null;
});
addEventListener("click", (event) => {
  if (!event.detail) return; // from the keyboard
  if (onSpot(event)) {
    event.preventDefault();
  } else if (event.target.name === "decision") {
    sessionStorage.setItem("spot", JSON.stringify({ x: event.screenX, y: event.screenY }));
  }
});

// Deciding one card leaves the others ticked, by id and on the next page alone.
const ticked = JSON.parse(sessionStorage.getItem("ticked")) ?? [];
sessionStorage.removeItem("ticked");

if (bulk) {
  for (const box of boxes) box.checked = ticked.includes(box.value);
  all.addEventListener("change", () => boxes.forEach((box) => (box.checked = all.checked)));
  document.addEventListener("change", count);
  addEventListener("pageshow", count);
  all.parentElement.hidden = document.querySelector(".keys").hidden = false;
  count();
  // After a decision, carry on from the same place.
  if (location.hash.startsWith("#case-")) {
    (document.getElementById(location.hash.slice(1)) ?? cases.at(-1)).focus();
  }
}
