const LIVE_MS = 2000;
const parsed = async (response) => new DOMParser().parseFromString(await response.text(), "text/html");
let leaving = false; // a second press before the next page has come must not answer this question again

window.addEventListener("pageshow", () => (leaving = false));
document.addEventListener("change", (event) => {
  if (event.target.matches("[data-submits]")) event.target.form.requestSubmit();
});

// Such a form's result replaces a part of the page, so that Back never meets a page that came of a POST.
async function submitInPlace(form, submitter) {
  const result = document.getElementById("result");
  result.textContent = "Working…";
  try {
    const response = await fetch(form.getAttribute("action"), { method: "POST", body: new URLSearchParams(new FormData(form, submitter)) });
    if (response.redirected) location.assign(response.url);
    else result.replaceChildren(...(await parsed(response)).querySelectorAll("#result > *"));
  } catch {
    result.textContent = "The server did not answer.";
  }
  result.scrollIntoView({ block: "nearest" });
  leaving = false;
}

document.addEventListener("submit", (event) => {
  if (event.target.method === "post" && leaving) return event.preventDefault();
  leaving = true;
  if (event.target.matches("[data-in-place]")) {
    event.preventDefault();
    submitInPlace(event.target, event.submitter);
  }
});

async function fillIn() {
  if (!document.querySelector("[data-unfinished]")) return;
  try {
    const fresh = document.hidden ? null : await parsed(await fetch(location.href));
    for (const part of fresh?.querySelectorAll("[data-live]") ?? []) {
      const shown = document.querySelector(`[data-live="${part.dataset.live}"]`);
      if (shown && !shown.isEqualNode(part) && !shown.querySelector(":is(input, select):focus")) shown.replaceWith(part);
    }
  } finally {
    setTimeout(fillIn, LIVE_MS);
  }
}
setTimeout(fillIn, LIVE_MS);

// Review. A letter only chooses, and Enter confirms. Whatever turns out to be a word goes to the reason.
const form = document.getElementById("answer");
const reason = form?.elements.reason;
const items = [...document.querySelectorAll(".items select")];
let typed = "";
let before = [];

function choose() {
  document.querySelector(".chosen")?.classList.remove("chosen");
  const isOfItems = items.length > 0 && /^[yn]+$/i.test(typed) && typed.length <= items.length;
  before.forEach((value, place) => (items[place].value = value));
  if (isOfItems) {
    [...typed.toLowerCase()].forEach((key, place) => (items[place].value = key === "y" ? "yes" : "no"));
    items[typed.length - 1].scrollIntoView({ block: "center" });
  }
  const control = isOfItems ? form.querySelector(".primary") : document.querySelector(`[data-key="${CSS.escape(typed.toLowerCase())}"]`);
  control?.classList.add("chosen");
  return control;
}

function forget() {
  typed = "";
  before = [];
  choose();
}

document.addEventListener("pointerdown", forget);
document.addEventListener("keydown", (event) => {
  if (leaving || event.ctrlKey || event.metaKey || event.altKey || event.isComposing || !document.querySelector("[data-key]")) return;
  if (event.target.matches("textarea, input")) {
    if (event.target === reason && (event.key === "Escape" || (event.key === "Enter" && !event.shiftKey))) {
      event.preventDefault();
      reason.blur();
    }
  } else if (event.key === "Enter" && typed) {
    event.preventDefault();
    const control = choose();
    forget();
    if (!event.repeat) control?.click();
  } else if (["Escape", "Backspace"].includes(event.key)) {
    typed = event.key === "Escape" ? "" : typed.slice(0, -1);
    choose();
  } else if (event.key.length === 1 && (typed || event.key !== " ")) {
    event.preventDefault();
    if (!typed) before = items.map((item) => item.value);
    typed += event.key;
    if (!choose() && reason) {
      reason.value += (reason.value ? " " : "") + typed;
      reason.focus();
      forget();
    }
  }
});
