
// A live part is replaced by the server's latest. When its state changes, so may the buttons, and the page is reloaded.
async function keepLive(part) {
  let heardAt = new Date();
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, part.dataset.live === "busy" ? 700 : 3000));
    if (document.hidden) continue;
    let fresh;
    try {
      const response = await fetch(location.href, { headers: OF_THIS_PAGE, signal: AbortSignal.timeout(15000) });
      if (response.status < 500) fresh = await pageIn(response);
    } catch {}
    const silence = document.getElementById("silence");
    silence.hidden = Boolean(fresh);
    part.classList.toggle("stale", !fresh);
    if (!fresh) {
      silence.querySelector("time").textContent = inReadersZone(heardAt);
      continue;
    }
    heardAt = new Date();
    const latest = fresh.querySelector("[data-live]");
    if (!latest || latest.dataset.state !== part.dataset.state) return location.reload();
    part.dataset.live = latest.dataset.live;
    // Not while a deletion is being confirmed in it.
    if (latest.innerHTML === part.innerHTML || part.querySelector("details[open]")) continue;
    const focused = part.contains(document.activeElement) && document.activeElement.id;
    part.replaceChildren(...latest.childNodes);
    if (focused) document.getElementById(focused)?.focus();
  }
}

document.querySelectorAll("[data-live]").forEach(keepLive);
