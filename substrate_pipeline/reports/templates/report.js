// A file cannot know that its nightly run has stopped, but it can know the time.
function markIfStale() {
  if (Date.now() > Date.parse(document.body.dataset.staleAt)) {
    document.getElementById("stale-banner").hidden = false;
  }
}
markIfStale();
setInterval(markIfStale, 60_000);

const finder = document.getElementById("finder");
const unfolded = new Set();

// An item is also found by the name of the source, plan or rule that it is listed under.
function textOf(item) {
  let text = item.dataset.name ?? item.textContent;
  for (let at = item.closest("details.holder"); at; at = at.parentNode.closest("details.holder")) {
    text += " " + at.querySelector("summary b")?.textContent;
  }
  return text.toLowerCase();
}

function narrow() {
  const words = finder.elements.words.value.toLowerCase().match(/\S+/g) ?? [];
  const state = finder.elements.state.value;
  const isNarrowed = words.length > 0 || state !== "";
  for (const holder of unfolded) holder.open = false;
  unfolded.clear();
  let found = 0;
  for (const item of document.querySelectorAll(".item")) {
    const text = words.length ? textOf(item) : "";
    const hasState = state === "" || (item.dataset.state ?? "").split(" ").includes(state);
    const isFound = hasState && words.every((word) => text.includes(word));
    item.classList.toggle("missed", !isFound);
    found += isFound;
  }
  document.body.classList.toggle("narrowed", isNarrowed);
  finder.elements.found.value = isNarrowed ? `${found} found on this page` : "";
  if (!isNarrowed) return;
  for (const holder of document.querySelectorAll("details.holder:not([open])")) {
    if (holder.querySelector(".item:not(.missed, summary)")) {
      holder.open = true;
      unfolded.add(holder);
    }
  }
}

// A link must lead somewhere, so it clears a search that hides its target.
function reveal(hash) {
  const target = document.getElementById(hash.slice(1));
  if (!target) return;
  if (!target.getClientRects().length) {
    finder.reset();
    narrow();
  }
  target.setAttribute("open", "");
  unfolded.delete(target);
}

finder.hidden = false;
reveal(location.hash);
addEventListener("click", (event) => reveal(event.target.closest("a")?.hash ?? ""));
// After Back, the browser fills the form in again, but only once the page has loaded.
addEventListener("pageshow", () => setTimeout(narrow));
addEventListener("popstate", () => setTimeout(narrow));
finder.addEventListener("input", narrow);
finder.addEventListener("submit", (event) => event.preventDefault());
