let leaving = false; // a second key before the next page has come must not answer this question again

document.addEventListener("submit", () => (leaving = true));
window.addEventListener("pageshow", () => (leaving = false));

document.addEventListener("keydown", (event) => {
  if (leaving || event.repeat || event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (event.target.matches("textarea, input, select")) {
    if (event.key === "Escape" || (event.key === "Enter" && !event.shiftKey && event.target.matches("textarea"))) {
      event.preventDefault();
      event.target.blur();
    }
    return;
  }
  const control = document.querySelector(`[data-key="${CSS.escape(event.key.toLowerCase())}"]`);
  if (!control) return;
  event.preventDefault();
  if (control.matches("textarea")) control.focus();
  else control.click();
});
