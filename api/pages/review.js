
// Deciding images by key. Keys wait in line, and each counts only once its image is framed and on the screen.
function enableReview() {
  const candidates = () => [...document.querySelectorAll(".candidate")];
  const framed = () => document.querySelector(".candidate.current");
  const frame = (candidate) => candidates().forEach((each) => each.classList.toggle("current", each === candidate));
  const firstOpen = () => document.querySelector(".candidate[data-open]");
  const waiting = [];

  // In place, since a new document would lose the keys that are waiting.
  async function open(address, choose) {
    const response = address && (await send("GET", address));
    if (!response) return false;
    document.getElementById("main").replaceWith((await pageIn(response)).getElementById("main"));
    history.pushState(null, "", document.getElementById("review")?.dataset.own ?? address);
    frame(choose());
    return true;
  }

  async function move(step) {
    const next = candidates()[candidates().indexOf(framed()) + step];
    const link = document.querySelector(step < 0 ? "a[rel=prev]" : "a[rel=next]");
    if (!next) return open(link?.href, () => candidates().at(step < 0 ? -1 : 0));
    frame(next);
    return true;
  }

  async function decide(key) {
    const [button, candidate] = [document.querySelector(`[data-key="${key}"]`), framed()];
    if (!button) return false;
    const { reason } = button.dataset;
    const isShown = await (candidate.querySelector("img")?.decode() ?? Promise.resolve()).then(() => true, () => false);
    if (!isShown && !reason) return showFailure("This image could not be shown, so it was not accepted. Reload the page.");
    if (!(await send("PUT", candidate.dataset.address, { decision: reason ? "exclude" : "accept", reason }))) return false;
    const words = reason ? `Excluded: ${button.querySelector("span").textContent.toLowerCase()}` : "Accepted";
    candidate.querySelector(".verdict b").textContent = words;
    delete candidate.dataset.open;
    document.getElementById("publish").hidden = false;
    const next = candidates()[candidates().indexOf(candidate) + 1] ?? firstOpen();
    if (!next) return open(document.getElementById("review").dataset.next, () => firstOpen() ?? candidates()[0]);
    frame(next);
    return true;
  }

  async function inTurn(step) {
    if (waiting.push(step) > 1) return;
    // After a failure, the later keys would land on other images than they were meant for.
    while (waiting.length) waiting.splice(0, (await waiting[0]()) ? 1 : Infinity);
  }

  frame(firstOpen() ?? candidates()[0]);
  history.replaceState(null, "", document.getElementById("review").dataset.own);
  addEventListener("popstate", () => location.reload());
  addEventListener("focusin", ({ target }) => target.matches(".candidate") && frame(target));
  addEventListener("click", ({ target }) => {
    const key = target.closest("[data-key]")?.dataset.key;
    if (key) inTurn(() => decide(key));
  });
  // A version must have every decision that was made before it was asked for, so it waits in line too.
  addEventListener("submit", (event) => {
    if (event.target.id !== "publish" || !waiting.length) return;
    event.preventDefault();
    event.stopPropagation();
    inTurn(() => {
      // The timer lets this step leave the line first.
      setTimeout(() => document.querySelector("#publish button").click());
      return true;
    });
  }, { capture: true });
  addEventListener("beforeunload", (event) => waiting.length && event.preventDefault());
  addEventListener("keydown", (event) => {
    if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (step) inTurn(() => move(step));
    else if (/^[a1-9]$/i.test(event.key)) inTurn(() => decide(event.key.toLowerCase()));
  });
}

if (document.getElementById("review")) enableReview();
