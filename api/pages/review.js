
// Deciding images by key. No key counts until the last decision is saved and the framed image is on the screen.
function enableReview(review) {
  const candidates = [...review.querySelectorAll(".candidate")];
  let current;
  let busy = false;
  const frame = (candidate) => {
    current = candidate;
    for (const other of candidates) other.classList.toggle("current", other === candidate);
  };
  const move = (step, relation) => {
    const next = candidates[candidates.indexOf(current) + step];
    if (next) frame(next);
    else document.querySelector(`a[rel=${relation}]`)?.click();
  };
  async function decide(button) {
    const { reason } = button.dataset;
    const image = current.querySelector("img");
    if (busy || (image && !(reason ? image.complete : image.naturalWidth))) return;
    busy = true;
    const decided = current;
    if (await send("PUT", decided.dataset.address, { decision: reason ? "exclude" : "accept", reason }, review)) {
      const words = reason ? `Excluded: ${button.querySelector("span").textContent.toLowerCase()}` : "Accepted";
      decided.querySelector(".verdict b").textContent = words;
      delete decided.dataset.open;
      document.getElementById("publish").hidden = false;
      const open = review.querySelector("[data-open]");
      if (!open) return location.assign(review.dataset.next);
      frame(open);
    }
    busy = false;
  }

  frame(review.querySelector("[data-open]") ?? candidates[0]);
  for (const candidate of candidates) candidate.addEventListener("focus", () => frame(candidate));
  const buttons = [...review.querySelectorAll("[data-key]")];
  for (const button of buttons) button.addEventListener("click", () => decide(button));
  addEventListener("keydown", (event) => {
    if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key === "ArrowLeft") move(-1, "prev");
    if (event.key === "ArrowRight") move(1, "next");
    buttons.find((button) => button.dataset.key === event.key.toLowerCase())?.click();
  });
  // The Back button can bring this page back as it was left.
  addEventListener("pageshow", (event) => event.persisted && location.reload());
}

document.querySelectorAll("#review").forEach(enableReview);
