const search = document.getElementById("search");
const kind = document.getElementById("kind");
const runs = [...document.querySelectorAll(".run")].map((element) => [element, element.textContent.toLowerCase()]);

function filter() {
  const wanted = search.value.toLowerCase();
  for (const [element, text] of runs) {
    element.hidden = !text.includes(wanted) || (kind.value !== "" && !element.dataset.kinds.split(" ").includes(kind.value));
  }
  document.getElementById("count").textContent = `${runs.filter(([element]) => !element.hidden).length} cases shown`;
}

search.addEventListener("input", filter);
kind.addEventListener("change", filter);
filter();

for (const link of document.querySelectorAll("[data-group]")) {
  link.addEventListener("click", () => {
    kind.value = `group-${link.dataset.group}`;
    filter();
  });
}

function openLinked() {
  const found = document.getElementById(location.hash.slice(1));
  if (found?.matches(".run")) Object.assign(found, { open: true, hidden: false }).scrollIntoView();
}

window.addEventListener("hashchange", openLinked);
openLinked();
