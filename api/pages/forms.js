
// Not form.dataset, which is the field of that name where the form has one.
const hint = (form, name) => form.getAttribute(`data-${name}`);

// Each is an input's name, and which of the inputs with that name it is. A field with no input was typed as JSON.
function markAtFault(form, inputs) {
  for (const input of form.querySelectorAll("[aria-invalid]")) input.removeAttribute("aria-invalid");
  for (const [name, index] of inputs) {
    const input = [...form.elements].filter((each) => each.name === name)[index] ?? form.elements.other;
    input?.setAttribute("aria-invalid", "true");
    input?.closest("details")?.setAttribute("open", "");
  }
}

// A form that calls the JSON API.
async function callApi(form) {
  const data = new FormData(form);
  const fields = form.enctype === "multipart/form-data" ? data : Object.fromEntries([...data].filter(([, value]) => value));
  const refused = (faults) => markAtFault(form, faults.map(({ pointer }) => [pointer.split("/")[1], 0]));
  const response = await send(hint(form, "method") ?? "POST", hint(form, "post"), fields, refused);
  if (!response) return;
  const made = response.headers.get("Location");
  if (hint(form, "then")) location.assign(hint(form, "then"));
  else if (made && made !== location.pathname) location.assign(`${made}?format=html`);
  else location.reload();
}

// A long form stays where it is, with all that was typed, whatever the answer. Only its outcome is replaced.
async function showOutcome(form, submitter) {
  const asked = new FormData(form, submitter);
  const response = await send("POST", form.action, asked);
  if (!response) return;
  if (response.redirected) {
    // Back then leads to the form as it was sent.
    const [run] = response.url.match(/run_\w+/) ?? [];
    if (run) history.replaceState(null, "", `/new?like=${run}`);
    return location.assign(response.url);
  }
  document.getElementById("outcome")?.remove();
  form.append((await pageIn(response)).getElementById("outcome"));
  markAtFault(form, JSON.parse(form.lastElementChild.dataset.inputs ?? "[]"));
  form.lastElementChild.scrollIntoView({ block: "nearest" });
}

addEventListener("submit", async (event) => {
  const form = event.target;
  const submit = hint(form, "post") ? callApi : form.hasAttribute("data-outcome") && showOutcome;
  if (!submit) return;
  event.preventDefault();
  const button = event.submitter ?? form.querySelector("button");
  const sent = submit(form, event.submitter);
  button.disabled = true;
  const waiting = Object.assign(document.createElement("span"), { className: "muted", role: "status" });
  const slow = setTimeout(() => {
    waiting.textContent = ` ${hint(form, "waiting") ?? "Working…"}`;
    button.after(waiting);
  }, 700);
  await sent;
  clearTimeout(slow);
  waiting.remove();
  button.disabled = false;
});

for (const form of document.forms) {
  if (form.hasAttribute("data-outcome")) {
    // An estimate is for the form as it was.
    form.addEventListener("input", () => document.getElementById("outcome")?.remove());
  } else if (form.method === "get" && !hint(form, "post")) {
    // An empty filter means "any", and the API refuses one.
    form.addEventListener("formdata", ({ formData }) => {
      for (const [name, value] of [...formData]) if (!value) formData.delete(name);
    });
  }
}
