// The server renders every page. This script calls the API, and redraws the parts that are marked data-live.
// Text from an answer is only ever set as textContent.

const POLL_MS = 2000;
// Rows do not move under a hand that has been at work this lately.
const CALM_MS = 1200;
const TOAST_MS = 6000;
const PARALLEL_UPLOADS = 3;
const HEADERS = { "X-Requested-With": "ndr" };

const $ = (selector, root = document) => root.querySelector(selector);
const $$ = (selector, root = document) => [...root.querySelectorAll(selector)];
const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

function on(type, selector, handle) {
  document.addEventListener(type, async (event) => {
    const target = event.target.closest?.(selector);
    try {
      if (target) await handle(target, event);
    } catch (error) {
      toast(error.message, { bad: true });
    }
  });
}

// Talking to the server

async function request(method, url, body) {
  const isJson = body !== undefined && !(body instanceof FormData);
  const headers = isJson ? { ...HEADERS, "Content-Type": "application/json" } : HEADERS;
  const response = await fetch(url, { method, headers, body: isJson ? JSON.stringify(body) : body }).catch(() => {
    throw new Error("The server cannot be reached.");
  });
  if (response.status === 401) location.reload();
  const text = await response.text();
  const answer = text && response.headers.get("Content-Type")?.includes("json") ? JSON.parse(text) : text;
  if (!response.ok) throw new Error(answer.detail ?? `The server answered ${response.status}.`);
  return answer;
}

let redraws = 0;

async function redraw() {
  const turn = ++redraws;
  const page = new DOMParser().parseFromString(await request("GET", location.href), "text/html");
  if (turn !== redraws) return;
  const known = new Map(rows().map((row) => [row.id, row]));
  const place = rows().indexOf(current());
  const currentId = current()?.id;
  for (const part of $$("[data-live]")) {
    const fresh = page.getElementById(part.id);
    const scrolled = part.scrollLeft;
    if (!fresh || fresh.isEqualNode(part)) continue;
    part.replaceWith(fresh);
    fresh.scrollLeft = scrolled;
  }
  for (const row of rows()) {
    // A selected row stays as it was chosen, so that a verdict never reaches alerts that came later.
    if (known.has(row.id) && tick(known.get(row.id)).checked) row.replaceWith(known.get(row.id));
    else row.classList.toggle("fresh", !known.has(row.id));
  }
  if (place >= 0) point(rows().find((row) => row.id === currentId) ?? rows()[Math.min(place, rows().length - 1)]);
  showSelection();
}

let touchedAt = -Infinity;
for (const type of ["pointermove", "pointerdown", "keydown"]) {
  document.addEventListener(type, () => (touchedAt = performance.now()), { passive: true });
}

async function poll() {
  const isCalm = () => performance.now() - touchedAt > CALM_MS && !$("dialog[open]") && !whole;
  try {
    const { pulse, pulseUrl } = $("#nav").dataset;
    if (!document.hidden && ($("[data-busy]") || (await request("GET", pulseUrl)) !== pulse) && isCalm()) await redraw();
  } catch {
    // The next poll tries again.
  }
  setTimeout(poll, POLL_MS);
}

// A text that is too slow to come with its page.
async function load(part) {
  part.textContent = await request("GET", part.dataset.load).catch(() => "");
  if ("again" in part.dataset) setTimeout(load, 5 * POLL_MS, part);
}

// Messages and questions

let toastTimer, undoable;

function toast(message, { bad = false, undo } = {}) {
  const box = $("#toast");
  box.hidePopover(); // Showing it anew puts it above an open dialog.
  box.classList.toggle("bad", bad);
  $("span", box).textContent = message;
  $("button", box).hidden = !(undoable = undo);
  box.showPopover();
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => box.hidePopover(), TOAST_MS);
}

function leave(url, message, undo) {
  sessionStorage.setItem("toast", JSON.stringify({ message, undo }));
  location.assign(url);
}

function ask(question) {
  const dialog = $("#ask");
  $("p", dialog).textContent = question;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue), { once: true }));
}

on("click", "[data-open]", (button) => document.getElementById(button.dataset.open).showModal());
on("click", "[data-close]", (button) => button.closest("dialog").close());
on("change", "[data-submit]", (field) => field.form.requestSubmit());

// Forms and buttons that name a call of the API

const DONE = {
  rule: ({ changed }) => `Rule added. ${counted(changed, "past alert")} licensed.`,
  unruled: ({ changed }) => `Rule deleted. ${counted(changed, "alert")} reopened.`,
  sent: ({ changed }) => `${counted(changed, "alert")} marked as notice sent.`,
  retry: ({ deliveries }) => `Sending ${counted(deliveries, "notification")} again.`,
  test: () => "The test is on its way. The log shows how it went.",
  digest: () => "Digest added.",
  deleted: () => "Deleted.",
  note: () => "Note saved.",
  saved: () => "Saved.",
  webhook: ({ secret }) => {
    $("#secret code").textContent = secret;
    $("#secret").hidden = false;
    return "Webhook added.";
  },
};

async function perform(source, button, body) {
  const { api, confirm, done = "saved", then } = source.dataset;
  if (confirm && !(await ask(confirm))) return;
  const [method, url] = api.split(" ");
  button.disabled = true;
  const message = DONE[done](await request(method, url, body).finally(() => (button.disabled = false)));
  if (then) return leave(then, message);
  if (method === "POST") source.reset?.();
  source.closest("dialog")?.close();
  await redraw();
  toast(message);
}

on("click", "button[data-api]", (button) => perform(button, button, button.dataset.body && JSON.parse(button.dataset.body)));
on("submit", "form[data-api]", (form, event) => {
  event.preventDefault();
  const given = $$("[name]", form).filter((field) => field.value || !("optional" in field.dataset));
  const body = given.map((field) => [field.name, "list" in field.dataset ? [field.value] : field.value]);
  return perform(form, $("button", form), Object.fromEntries(body));
});

// Reviewing

const rows = () => $$("[data-row]");
const tick = (row) => $(".tick input", row);
const current = () => $("[data-row].current");
const selected = () => rows().filter((row) => tick(row).checked);
const alertsIn = (chosen) => chosen.reduce((sum, row) => sum + Number(row.dataset.count ?? 1), 0);
// The list, while all its pages are selected.
let whole = null;
let lastTicked, reviewing;

function point(row) {
  current()?.classList.remove("current");
  row?.classList.add("current");
}

function showSelection() {
  if (!$("#bulk")) return;
  const chosen = selected();
  const list = $("[data-whole]");
  $("#all").checked = chosen.length > 0 && chosen.length === rows().length;
  $("#all").indeterminate = chosen.length > 0 && !$("#all").checked;
  if (!$("#all").checked) whole = null;
  $("#bulk").hidden = !chosen.length;
  $("#bulk strong").textContent = `${counted(alertsIn(whole ? [whole] : chosen), "alert")} selected`;
  $("#whole").hidden = !list || !$("#all").checked || whole;
  if (list) $("#whole").textContent = `Select all ${alertsIn([list]).toLocaleString("en")}`;
}

function selectAll(checked) {
  for (const row of rows()) tick(row).checked = checked;
  showSelection();
}

on("change", "#all", (box) => selectAll(box.checked));
on("click", "#whole", () => {
  whole = $("[data-whole]");
  showSelection();
});
on("click", "[data-row] .tick input", (box, event) => {
  const row = box.closest("[data-row]");
  const ends = [rows().indexOf(row), rows().indexOf(lastTicked)].sort((a, b) => a - b);
  if (event.shiftKey && ends[0] >= 0) for (const each of rows().slice(ends[0], ends[1] + 1)) tick(each).checked = box.checked;
  lastTicked = row;
  showSelection();
});

async function reviewList(state, label) {
  const chosen = whole ? [whole] : selected().length ? selected() : [current()].filter(Boolean);
  if (!chosen.length) return;
  const url = $("#bulk").dataset.url;
  let changed = 0;
  let undo;
  if (chosen[0].dataset.id) {
    ({ changed } = await request("POST", url, { state, ids: chosen.map((row) => row.dataset.id) }));
    undo = chosen.map(({ dataset }) => [dataset.id, dataset.was]);
  } else {
    if (!(await ask(`Mark ${counted(alertsIn(chosen), "alert")} as ${label}?`))) return;
    toast("Working…");
    for (const { dataset } of chosen) {
      const filter = JSON.parse(dataset.filter ?? dataset.whole);
      changed += (await request("POST", dataset.url ?? url, { state, filter })).changed;
    }
  }
  selectAll(false);
  await redraw();
  toast(`${counted(changed, "alert")} marked as ${label}.`, { undo });
}

async function reviewOne(state, label) {
  const { id, was } = $("#decide").dataset;
  await request("POST", `/api/v1/alerts/${id}/review`, { state, note: $("#note").value });
  $("#note").value = "";
  const [message, undo] = [`Marked as ${label}.`, [[id, was]]];
  const onward = was === "new" && ($("[rel=next]") ?? $("[rel=prev]"));
  if (onward) return leave(onward.href, message, undo);
  await redraw();
  toast(message, { undo });
}

on("click", ".verdict", async (button) => {
  if (reviewing) return;
  reviewing = true;
  const review = $("#decide") ? reviewOne : reviewList;
  await review(button.dataset.state, $("span", button).textContent.toLowerCase()).finally(() => (reviewing = false));
});

on("click", "#toast button", async () => {
  const former = Map.groupBy(undoable ?? [], ([, state]) => state);
  if (!former.size) return;
  undoable = null;
  for (const [state, pairs] of former) await request("POST", "/api/v1/alerts/review", { state, ids: pairs.map(([id]) => id) });
  await redraw();
  toast("Undone.");
});

on("keydown", "html", (_, event) => {
  const { key, target } = event;
  const isTyping = target.matches("textarea, select, input:not([type=checkbox], [type=radio], [type=range])");
  if (key === "Escape" && isTyping) target.blur();
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey || $("dialog[open]")) return;
  const bound = $$("[data-key]").find((element) => element.dataset.key === key);
  const step = { j: 1, ArrowDown: 1, k: -1, ArrowUp: -1 }[key];
  if (step && rows().length) {
    point(rows()[Math.max(0, Math.min(rows().length - 1, rows().indexOf(current()) + step))]);
    document.activeElement.blur();
    current().scrollIntoView({ block: "nearest" });
  } else if (key === "x" && current()) tick(current()).click();
  else if (key === "Enter" && current() && !target.matches("a, button")) $("a.main", current()).click();
  else if (key === "Escape" && rows().length) selectAll(false);
  else if (bound?.matches("textarea, [type=search]")) bound.focus();
  else if (bound && !event.repeat) bound.click();
  else return;
  event.preventDefault();
});
on("focusin", "[data-row] a", (link) => point(link.closest("[data-row]")));

on("input", ".wipe input", (slider) => slider.parentElement.style.setProperty("--at", `${slider.value}%`));

// The takedown draft

on("click", "#copy", () => {
  $("#letter").select();
  document.execCommand("copy"); // Unlike navigator.clipboard, it works without https.
  toast("Copied.");
});
on("click", "#save", (button) => {
  const href = URL.createObjectURL(new Blob([$("#letter").value], { type: "text/plain" }));
  Object.assign(document.createElement("a"), { href, download: button.dataset.name }).click();
});

// Searching

on("change", "form[data-show] input", async (field) => {
  $("small", field.parentElement).textContent = field.files[0]?.name ?? "";
  if (!field.form.checkValidity()) return;
  $("#results").textContent = "Looking…";
  const html = await request("POST", field.form.dataset.show, new FormData(field.form)).finally(() => $("#results").replaceChildren());
  $("#results").append(...new DOMParser().parseFromString(html, "text/html").body.children);
});

// Registering

const isManifest = ({ path }) => /\.(csv|tsv)$/i.test(path);
// What a folder of pictures holds besides them.
const isStray = ({ path }) => /(^|\/)\.|\.(xmp|aae|db|ini|txt|json|xml|pdf|docx?|zip|mov|mp4)$/i.test(path);

async function filesBelow(entry) {
  if (entry.isFile) return [{ file: await new Promise((...settle) => entry.file(...settle)), path: entry.fullPath.slice(1) }];
  const reader = entry.createReader();
  const found = [];
  for (let batch; (batch = await new Promise((...settle) => reader.readEntries(...settle))).length; ) {
    for (const child of batch) found.push(await filesBelow(child));
  }
  return found.flat().filter((each) => !isStray(each));
}

// Only XMLHttpRequest tells how much of a body has been sent.
function upload(url, { file, path }, fields, onProgress) {
  const body = new FormData();
  body.append("file", file, path);
  for (const [name, value] of Object.entries(fields)) body.append(name, value);
  return new Promise((resolve, reject) => {
    const sending = Object.assign(new XMLHttpRequest(), { responseType: "json" });
    sending.upload.onprogress = ({ loaded, total }) => onProgress(loaded / total);
    sending.onloadend = () => {
      onProgress(1);
      if (sending.status >= 200 && sending.status < 300) resolve(sending.response);
      else reject(new Error(sending.response?.detail ?? "It did not reach the server: add it again."));
    };
    sending.open("POST", url);
    for (const header of Object.entries(HEADERS)) sending.setRequestHeader(...header);
    sending.send(body);
  });
}

async function register(files) {
  const [urls, panel, bar] = [$("#drop").dataset, $(".upload"), $(".upload progress")];
  const report = (text) => $("ul", panel).append(Object.assign(document.createElement("li"), { textContent: text }));
  const pictures = files.filter((each) => !isManifest(each));
  const tally = { added: 0, known: 0, labelled: 0, finished: 0 };
  const warn = (event) => event.preventDefault();
  const send = (url, each, fields = {}) => {
    let sent = 0;
    const onProgress = (share) => {
      bar.value += (share - sent) * (each.file.size + 1);
      sent = share;
    };
    return upload(url, each, fields, onProgress).catch((error) => report(`${each.path}: ${error.message}`));
  };
  const drain = async (queue) => {
    for (const each of queue) {
      $("p", panel).textContent = `Adding ${counted(pictures.length, "picture")}: ${tally.finished} done…`;
      const answer = await send(urls.works, each, { tags: $("#tags").value });
      if (answer) tally[answer.items[0].created ? "added" : "known"]++;
      tally.finished++;
    }
  };
  Object.assign(bar, { max: files.reduce((sum, { file }) => sum + file.size + 1, 0) || 1, value: 0 });
  panel.hidden = false;
  addEventListener("beforeunload", warn);
  const queue = pictures.values();
  await Promise.all(Array.from({ length: PARALLEL_UPLOADS }, () => drain(queue)));
  for (const each of files.filter(isManifest)) {
    const answer = await send(urls.manifest, each);
    tally.labelled += answer?.updated ?? 0;
    answer?.problems.forEach((problem) => report(`${each.path}: ${problem}`));
  }
  removeEventListener("beforeunload", warn);
  const parts = [`Added ${counted(tally.added, "work")}`];
  if (tally.known) parts.push(`${tally.known} already registered`);
  if (tally.labelled) parts.push(`${tally.labelled} labelled from the CSV`);
  $("p", panel).textContent = `${parts.join(", ")}.`;
  await redraw();
}

let registering = Promise.resolve();
// A drop during an upload waits its turn.
const enqueue = (files) => (registering = registering.catch(() => {}).then(() => register(files)));
const chosenFiles = (list) => [...list].map((file) => ({ file, path: file.name }));

if ($("#drop")) {
  on("change", "#drop [type=file]", (field) => {
    const files = chosenFiles(field.files);
    field.value = "";
    return enqueue(files);
  });
  for (const type of ["dragover", "dragleave", "drop"]) {
    on(type, "html", (page, event) => {
      event.preventDefault();
      page.classList.toggle("dragging", type === "dragover");
    });
  }
  on("drop", "html", async (_, { dataTransfer }) => {
    const entries = [...dataTransfer.items].map((item) => item.webkitGetAsEntry()).filter(Boolean);
    await enqueue(entries.length ? (await Promise.all(entries.map(filesBelow))).flat() : chosenFiles(dataTransfer.files));
  });
}

const carried = JSON.parse(sessionStorage.getItem("toast"));
sessionStorage.removeItem("toast");
if (carried) toast(carried.message, carried);
$(".tabs [aria-current]")?.scrollIntoView({ block: "nearest", inline: "center" });
$$("[data-load]").forEach(load);
setTimeout(poll, POLL_MS);
