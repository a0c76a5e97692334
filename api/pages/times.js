
// The service writes each time in UTC, and says so. This script writes it again in the reader's zone, with its name.
const CLOCK = new Intl.DateTimeFormat("en-US", {
  day: "numeric", month: "short", year: "numeric", hour: "2-digit", minute: "2-digit", hourCycle: "h23", timeZoneName: "short",
});
const WRITTEN_TIME = /\d+ \w{3} \d{4}, \d\d:\d\d \S+/;

function inReadersZone(time, isShort = false) {
  const at = Object.fromEntries(CLOCK.formatToParts(time).map(({ type, value }) => [type, value]));
  const [day, clock] = [`${at.day} ${at.month}`, `${at.hour}:${at.minute}`];
  return isShort ? `${day}, ${clock}` : `${day} ${at.year}, ${clock} ${at.timeZoneName}`;
}

// An option or an axis cannot hold a <time>, and has `data-time` instead.
function withReadersTimes(page) {
  for (const element of page.querySelectorAll("time[datetime], [data-time]")) {
    const time = new Date(element.dateTime ?? element.dataset.time);
    const onAnAxis = element.localName === "tspan";
    element.textContent = onAnAxis ? inReadersZone(time, true) : element.textContent.replace(WRITTEN_TIME, inReadersZone(time));
  }
  for (const name of page.querySelectorAll(".zone")) name.textContent = CLOCK.resolvedOptions().timeZone;
  return page;
}

withReadersTimes(document);
