"use strict";

// The service refuses a request from a page that was shown for another project than is now signed in.
const OF_THIS_PAGE = { "OccuAudit-Page": document.body.dataset.project };

const pageIn = async (response) => withReadersTimes(new DOMParser().parseFromString(await response.text(), "text/html"));

// In the form's own notice if it has one, and else at the top of the window, wherever the page is scrolled to.
function showFailure(detail, signedOut = false, form = null) {
  const own = !signedOut && form?.querySelector(":scope > [role=alert]:not(#outcome)");
  if (own) return Object.assign(own, { hidden: !detail, textContent: detail });
  const notice = document.getElementById("failure");
  notice.hidden = !detail;
  notice.querySelector("span").textContent = detail;
  notice.querySelector("a").hidden = !signedOut;
}

// Returns the response, or shows why there is none and hands a refusal's faults to `refused`.
async function send(method, address, body, refused, form) {
  showFailure("");
  showFailure("", false, form);
  const isForm = body instanceof FormData;
  const headers = isForm ? OF_THIS_PAGE : { ...OF_THIS_PAGE, "Content-Type": "application/json" };
  try {
    const response = await fetch(address, { method, headers, body: isForm ? body : JSON.stringify(body) });
    if (response.ok) return response;
    const problem = await response.json();
    showFailure(problem.detail, response.status === 401, form);
    refused?.(problem.faults ?? []);
  } catch {
    showFailure("The service did not answer. Try again.");
  }
}

// The Back button can bring a page back as it was left, with what has changed since, or another project's work.
addEventListener("pageshow", (event) => {
  if (!event.persisted || document.body.dataset.project === undefined) return;
  document.body.hidden = true;
  location.reload();
});
