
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

// An empty input is left out, and so is a header with no value, which the service may still hold.
function asJson(data) {
  const values = data.getAll("header_value");
  const headers = data.getAll("header_name").map((name, row) => [name.trim(), values[row]]).filter(([, value]) => value);
  const fields = [...data].filter(([name, value]) => value && !name.startsWith("header_"));
  return Object.fromEntries(headers.length ? [...fields, ["headers", Object.fromEntries(headers)]] : fields);
}

// A form that calls the JSON API.
async function callApi(form) {
  const data = new FormData(form);
  const fields = form.enctype === "multipart/form-data" ? data : asJson(data);
  const refused = (faults) => markAtFault(form, faults.map(({ pointer }) => [pointer.split("/")[1], 0]));
  const response = await send(hint(form, "method") ?? "POST", hint(form, "post"), fields, refused, form);
  // A refused file is about to be edited, and a browser sends it again only if it is chosen again.
  for (const input of form.querySelectorAll("[data-once]")) input.value = "";
  if (!response) return;
  const made = response.headers.get("Location");
  if (hint(form, "then")) location.assign(hint(form, "then"));
  else if (made && made !== location.pathname) location.assign(`${made}?format=html`);
  else location.reload();
}

// A form that gets a file from the API. A link would leave the page to show a refusal.
async function download(form) {
  const query = new URLSearchParams(asJson(new FormData(form)));
  const response = await send("GET", `${hint(form, "download")}?${query}`, undefined, undefined, form);
  if (!response) return;
  const [, name] = response.headers.get("Content-Disposition").match(/filename="?([^";]+)/);
  Object.assign(document.createElement("a"), { href: URL.createObjectURL(await response.blob()), download: name }).click();
}

// The input of a file that was edited after it was chosen. A browser can no longer read that one.
async function editedFile(form) {
  for (const input of form.querySelectorAll("[type=file]")) {
    try {
      await input.files[0]?.slice(0, 1).arrayBuffer();
    } catch {
      return input;
    }
  }
}

// By form, the latest edit that made its outcome untrue.
const latestEdit = new Map();

// A long form stays where it is, with all that was typed, whatever the answer. Only its outcome is replaced.
async function showOutcome(form, submitter) {
  const [asked, lastEdit] = [new FormData(form, submitter), latestEdit.get(form)];
  // A browser will not send a chosen file again once it is edited, so each is sent once, and comes back as text.
  const uploads = [...form.querySelectorAll("[data-fills]")].filter((input) => input.value);
  for (const input of uploads) input.value = "";
  const edited = await editedFile(form);
  if (edited) {
    showFailure(`${edited.files[0].name} has changed since you chose it. Choose it again.`);
    edited.value = "";
    return markAtFault(form, [[edited.name, 0]]);
  }
  const response = await send("POST", form.action, asked);
  if (!response) return;
  if (response.redirected) {
    // Back then leads to the form as it was sent.
    const [run] = response.url.match(/(?<=\/runs\/)run_\w+/) ?? [];
    if (run && location.pathname === "/new") history.replaceState(null, "", `/new?like=${run}`);
    return location.assign(response.url);
  }
  const page = await pageIn(response);
  for (const { dataset } of uploads) form.elements[dataset.fills].value = page.getElementsByName(dataset.fills)[0].value;
  const outcome = page.getElementById("outcome");
  // The form may have been edited while this was on its way. A refusal still says why nothing happened.
  if (latestEdit.get(form) !== lastEdit && !outcome.matches("[role=alert], :has([role=alert])")) return;
  document.getElementById("outcome")?.remove();
  form.append(outcome);
  markAtFault(form, JSON.parse(outcome.dataset.inputs ?? "[]"));
  const atFault = hint(form, "outcome") === "beside" && form.querySelector("[aria-invalid]");
  if (atFault) {
    (atFault.closest(".repeated") ?? atFault.closest(".fields")).after(outcome);
    atFault.focus();
  }
  outcome.scrollIntoView({ block: "nearest" });
}

addEventListener("submit", async (event) => {
  const form = event.target;
  const submit = hint(form, "post") ? callApi : hint(form, "download") ? download : form.hasAttribute("data-outcome") && showOutcome;
  if (!submit) return;
  event.preventDefault();
  const button = event.submitter ?? form.querySelector("button:not([type=button])");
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

addEventListener("click", ({ target }) => {
  if (!target.matches("[data-another]")) return;
  const row = target.previousElementSibling.cloneNode(true);
  for (const input of row.querySelectorAll("input")) input.value = "";
  target.before(row);
  row.querySelector("input").focus();
});

for (const form of document.forms) {
  // A refusal that stands beside its input stays while that is being mended.
  if (hint(form, "outcome") === "") {
    // An estimate is for the form as it was. A chosen file is sent first, since its input may be in the outcome.
    form.addEventListener("input", (event) => {
      latestEdit.set(form, event);
      if (event.target.matches("[data-fills]")) form.requestSubmit();
      document.getElementById("outcome")?.remove();
    });
  } else if (form.method === "get" && !hint(form, "post")) {
    // An empty filter means "any", and the API refuses one.
    form.addEventListener("formdata", ({ formData }) => {
      for (const [name, value] of [...formData]) if (!value) formData.delete(name);
    });
  }
}
