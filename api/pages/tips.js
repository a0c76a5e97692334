
// Counts on hover and on focus. Without this script, the browser shows the same text as a plain title.
function enableTips() {
  const tip = document.getElementById("tip");
  for (const element of document.querySelectorAll(".row[title], .heat a, svg a")) {
    const title = element.querySelector("title");
    element.dataset.tip = title ? title.textContent : element.title;
    element.setAttribute("aria-label", element.dataset.tip);
    title?.remove();
    element.removeAttribute("title");
  }
  const show = (event) => {
    const element = event.target.closest?.("[data-tip]");
    tip.hidden = !element;
    if (!element) return;
    tip.textContent = element.dataset.tip;
    const box = element.getBoundingClientRect();
    const x = event.clientX ?? box.left + box.width / 2;
    const above = box.top - tip.offsetHeight - 6;
    tip.style.left = `${Math.max(4, Math.min(x - tip.offsetWidth / 2, innerWidth - tip.offsetWidth - 20))}px`;
    tip.style.top = `${scrollY + (above > 0 ? above : box.bottom + 6)}px`;
  };
  addEventListener("pointermove", show);
  addEventListener("focusin", show);
  addEventListener("keydown", (event) => (tip.hidden ||= event.key === "Escape"));
}

enableTips();
