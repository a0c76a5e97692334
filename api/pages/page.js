"use strict";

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

// A live part is replaced by the server's latest, until the server stops marking it as live.
async function keepLive(part) {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, 700));
    if (document.hidden) continue;
    // A service that is restarting will be back.
    const response = await fetch(location.href).catch(() => null);
    if (!response || response.status >= 500) continue;
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("[data-live]");
    if (!fresh) return location.reload();
    const focused = part.contains(document.activeElement) && document.activeElement.id;
    if (fresh.innerHTML !== part.innerHTML) part.replaceChildren(...fresh.childNodes);
    if (focused) document.getElementById(focused)?.focus();
  }
}

// Returns the response, or shows after `place` why there is none.
async function send(method, address, body, place) {
  document.getElementById("failure")?.remove();
  let detail = "The service did not answer. Try again.";
  try {
    const json = { headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
    const response = await fetch(address, { method, ...(body instanceof FormData ? { body } : json) });
    if (response.ok) return response;
    detail = (await response.json()).detail;
  } catch {}
  const notice = { id: "failure", className: "notice bad", role: "alert", textContent: detail };
  place.after(Object.assign(document.createElement("p"), notice));
}

async function post(form) {
  const button = form.querySelector("button");
  button.disabled = true;
  const data = new FormData(form);
  const uploads = form.enctype === "multipart/form-data";
  const fields = uploads ? data : Object.fromEntries([...data].filter(([, value]) => value));
  const response = await send("POST", form.dataset.post, fields, form.parentElement);
  button.disabled = false;
  const next = response?.headers.get("Location");
  if (next?.startsWith("/runs/")) location.assign(`${next}?format=html`);
  else if (response) location.reload();
}

enableTips();
document.querySelectorAll("[data-live]").forEach(keepLive);
for (const form of document.forms) {
  if (form.dataset.post) {
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      post(form);
    });
  } else if (form.method === "get") {
    // An empty filter means "any", and the API refuses one.
    form.addEventListener("formdata", ({ formData }) => {
      for (const [name, value] of [...formData]) if (!value) formData.delete(name);
    });
  }
}
// An estimate is for the form as it was.
document.querySelector("[data-estimated]")?.addEventListener("input", () => document.getElementById("outcome")?.remove());
