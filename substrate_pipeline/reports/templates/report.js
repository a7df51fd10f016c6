// A file cannot know that its nightly run has stopped, but it can know the time.
function markIfStale() {
  if (Date.now() > Date.parse(document.body.dataset.staleAt)) {
    document.getElementById("stale-banner").hidden = false;
  }
}
markIfStale();
setInterval(markIfStale, 60_000);

function unfold(hash) {
  document.getElementById(hash.slice(1))?.setAttribute("open", "");
}
unfold(location.hash);
addEventListener("click", (event) => unfold(event.target.closest("a")?.hash ?? ""));
