
// The service writes each time in UTC, and says so. This script writes it again in the reader's zone, with its name.
const CLOCK = new Intl.DateTimeFormat("en-US", {
  day: "numeric", month: "short", year: "numeric", hour: "2-digit", minute: "2-digit", hourCycle: "h23", timeZoneName: "short",
});
const WRITTEN_TIME = /\d+ \w{3}( \d{4})?, \d\d:\d\d \S+/;

function inReadersZone(time, withYear = true) {
  const at = Object.fromEntries(CLOCK.formatToParts(time).map(({ type, value }) => [type, value]));
  return `${at.day} ${at.month}${withYear ? ` ${at.year}` : ""}, ${at.hour}:${at.minute} ${at.timeZoneName}`;
}

// An option or an axis cannot hold a <time>, and has `data-time` instead.
function withReadersTimes(page) {
  for (const element of page.querySelectorAll("time[datetime], [data-time]")) {
    const time = new Date(element.dateTime ?? element.dataset.time);
    element.textContent = element.textContent.replace(WRITTEN_TIME, (_, year) => inReadersZone(time, Boolean(year)));
  }
  page.getElementById("zone")?.replaceChildren(CLOCK.resolvedOptions().timeZone);
  return page;
}

withReadersTimes(document);
