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
let marked = []; // by the keys in `typed`, each item with what it held before

function forget() {
  document.querySelector(".chosen")?.classList.remove("chosen");
  typed = "";
  marked = [];
}

function mark(key) {
  const focused = marked.length === 0 && items.find((item) => item === document.activeElement);
  const item = focused || items.find((one) => !one.value);
  marked.push([item, item?.value]);
  if (item) {
    item.value = key === "y" ? "yes" : "no";
    item.scrollIntoView({ block: "center" });
    item.blur();
  }
}

function unmark() {
  const [item, value] = marked.pop() ?? [];
  if (item) item.value = value;
}

function chosen() {
  return marked.length ? form.querySelector(".primary") : document.querySelector(`[data-key="${CSS.escape(typed.toLowerCase())}"]`);
}

function type(key) {
  const isMark = items.length > 0 && marked.length === typed.length && /^[yn]$/i.test(key);
  if (isMark) mark(key.toLowerCase());
  typed += key;
  document.querySelector(".chosen")?.classList.remove("chosen");
  if (isMark || (typed.length === 1 && chosen())) return chosen().classList.add("chosen");
  // A space ends a row of marks. One or two letters before any other key were the start of a word, such as "not".
  const wereMarks = marked.length > 2 || (marked.length > 0 && key === " ");
  if (!wereMarks) while (marked.length) unmark();
  if (reason) reason.value += (reason.value ? " " : "") + (wereMarks ? key.trim() : typed);
  reason?.focus();
  forget();
}

document.addEventListener("pointerdown", forget);
document.addEventListener("keydown", (event) => {
  if (leaving || event.ctrlKey || event.metaKey || event.altKey || event.isComposing || !document.querySelector("[data-key]")) return;
  if (event.target.matches("textarea, input:not([type=checkbox])")) {
    if (event.target.matches("#answer textarea") && (event.key === "Escape" || (event.key === "Enter" && !event.shiftKey))) {
      event.preventDefault();
      event.target.blur();
    }
  } else if (event.key === "Enter" && (typed || (items.length > 0 && event.target === document.body))) {
    event.preventDefault();
    const control = typed ? chosen() : items.every((item) => item.value) && form.querySelector(".primary");
    forget();
    if (control && !event.repeat) control.click();
  } else if (event.key === "Backspace" && marked.length > 1) {
    unmark();
    typed = typed.slice(0, -1);
  } else if (["Escape", "Backspace"].includes(event.key)) {
    while (marked.length) unmark();
    forget();
  } else if (event.key.length === 1 && (typed || event.key !== " ")) {
    event.preventDefault();
    type(event.key);
  }
});
