// Every page works without this file. It keeps pages and times current, and adds keys for lists.
"use strict";

const all = (selector) => [...document.querySelectorAll(selector)];

function relative(time) {
  const gap = Math.abs(time - Date.now()) / 60000;
  const span =
    gap < 1 ? "moments" :
    gap < 60 ? `${Math.floor(gap)} min` :
    gap < 2880 ? `${Math.floor(gap / 60)} h` : `${Math.floor(gap / 1440)} days`;
  return time > Date.now() ? `in ${span}` : `${span} ago`;
}

function showTimes() {
  for (const element of all("time")) {
    const time = new Date(element.dateTime);
    element.textContent = "relative" in element.dataset
      ? relative(time)
      : time.toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
  }
}

// What the server last sent for each live region, since the page's own copy changes as people use it.
const served = new Map(all("[data-live]").map((region) => [region.id, region.innerHTML]));

// swap replaces a region, and keeps what the reader has typed, opened and focused in it.
function swap(region, fresh) {
  const focused = region.contains(document.activeElement) ? document.activeElement : null;
  const twin = (old) => old.id
    ? fresh.querySelector(`#${CSS.escape(old.id)}`)
    : [...fresh.querySelectorAll("a")].find((link) => link.getAttribute("href") === old.getAttribute("href"));
  for (const old of region.querySelectorAll("textarea[id], input[id], details[id]")) {
    const next = twin(old);
    if (next) Object.assign(next, old.matches("details") ? { open: old.open } : { value: old.value, checked: old.checked });
  }
  const focus = focused && twin(focused);
  region.replaceChildren(...fresh.childNodes);
  focus?.focus({ preventScroll: true });
  if (focused?.selectionStart != null) focus?.setSelectionRange(focused.selectionStart, focused.selectionEnd);
}

const source = document.body.dataset.source || location.pathname + location.search;
let stream = null;
let outdated = false;
let refreshing = Promise.resolve();

function offline(is) {
  document.getElementById("offline").hidden = !is;
}

async function refresh() {
  const response = await fetch(source);
  if (response.status === 401 || response.status === 404) return location.replace(source);
  if (!response.ok) return offline(true);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  // A new version is never put under the reader's eyes unasked. The forms keep the old one, which the server refuses.
  if (fresh.body.dataset.version !== document.body.dataset.version) {
    outdated = true;
    document.getElementById("outdated").hidden = false;
    return;
  }
  document.body.dataset.mark = fresh.body.dataset.mark;
  for (const region of all("[data-live]")) {
    const next = fresh.getElementById(region.id);
    if (next.innerHTML === served.get(region.id)) continue;
    served.set(region.id, next.innerHTML);
    swap(region, next);
  }
  showTimes();
}

function refreshUnless(mark) {
  refreshing = refreshing
    .then(() => (mark === document.body.dataset.mark || (outdated && mark !== "lost") ? null : refresh()))
    .catch(() => offline(true));
}

// listen holds a stream only while the page is in view, because a browser allows few connections to one host.
function listen() {
  stream?.close();
  if (document.hidden || !document.body.dataset.mark) return;
  const own = (stream = new EventSource(source));
  own.onmessage = (event) => {
    offline(false);
    refreshUnless(event.data);
  };
  own.onerror = () => {
    offline(true);
    if (own.readyState !== EventSource.CLOSED) return;
    refreshUnless("lost");
    setTimeout(() => stream === own && listen(), 5000);
  };
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, textarea, select")) return;
  const rows = all(".row-link");
  const step = { j: 1, k: -1 }[event.key];
  const find = event.key === "/" && document.getElementById("find");
  const target = step ? rows[Math.max(rows.indexOf(document.activeElement) + step, 0)] : find;
  if (!target) return;
  event.preventDefault();
  target.focus();
}

// Someone who has changed the draft may believe that Approve includes the change.
function guardDraft(event) {
  const draft = document.querySelector("#edit[open] #draft");
  if (event.submitter?.id !== "approve" || !draft || draft.value === draft.defaultValue) return;
  event.preventDefault();
  document.getElementById("unsaved").hidden = false;
  draft.focus();
}

// Sensitive content leaves the page at its expiry, also on a machine that slept, and when the reader does.
for (const section of all("[data-lasts]")) {
  const end = Date.now() + section.dataset.lasts * 1000;
  setInterval(() => Date.now() >= end && section.remove(), 250);
  addEventListener("pagehide", () => section.remove());
}

// To reload the answer to a form would send the form again.
if (document.body.dataset.source) {
  const target = document.getElementById(location.hash.slice(1));
  if (target?.matches("details")) target.open = true;
  history.replaceState(null, "", location.href);
}

document.querySelector("form[data-submit]")?.submit();
document.addEventListener("submit", guardDraft);
document.addEventListener("keydown", onKey);
document.addEventListener("visibilitychange", listen);
addEventListener("pageshow", listen);
addEventListener("beforeunload", () => stream && (stream.onerror = null));
addEventListener("pagehide", () => stream?.close());
setInterval(showTimes, 20000);
showTimes();
