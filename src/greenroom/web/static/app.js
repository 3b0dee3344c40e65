// Forms post to operations without leaving the page, so a refused one keeps what was typed.

const release = new URLSearchParams(location.search).get("release");

function inRelease(address) {
  const url = new URL(address, location);
  if (release && !url.searchParams.has("release")) url.searchParams.set("release", release);
  return url;
}

function upload(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve({ name: file.name, content: reader.result.split(",")[1] ?? "" });
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
}

function readFields(form, button) {
  const isIdle = (field) => (field.type === "submit" && field !== button) || (field.type === "radio" && !field.checked);
  const readValue = (field) => (field.type === "checkbox" ? String(field.checked) : (field.files?.[0] ?? field.value));
  return [...form.elements].filter((field) => field.name && !isIdle(field)).map((field) => [field.name, readValue(field)]);
}

const readEditableFields = (form) => readFields(form).filter(([name]) => name !== ":stored" && name !== "version");

// Each form's fields as the server rendered them, or as they were last saved.
const initialFields = new WeakMap();

function recordInitialFields() {
  for (const form of document.querySelectorAll("main form.stack")) {
    if (initialFields.has(form)) continue;
    const copy = form.cloneNode(true);
    copy.reset(); // the browser may have restored typed text already
    initialFields.set(form, readEditableFields(copy));
  }
}
recordInitialFields();

function hasUnsavedEdits(form) {
  return initialFields.has(form) && JSON.stringify(initialFields.get(form)) !== JSON.stringify(readEditableFields(form));
}

const listOtherEditedForms = (form) => [...document.forms].filter((other) => other !== form && hasUnsavedEdits(other));

async function encodeFields(form, button) {
  const fields = [];
  for (const [name, value] of readFields(form, button)) fields.push([name, value instanceof File ? await upload(value) : value]);
  if (form.elements[":stored"]) fields.push([":initial", initialFields.get(form)]);
  return fields;
}

async function fetchPage() {
  return new DOMParser().parseFromString(await (await fetch(location)).text(), "text/html");
}

// A form's notice is shown on the page that follows it.
function showNotice() {
  const notice = document.querySelector("#notice");
  notice.innerHTML = sessionStorage.getItem("notice") ?? ""; // made, and escaped, by the server's templates
  notice.hidden = !notice.innerHTML;
  sessionStorage.removeItem("notice");
}
showNotice();

async function reloadKeepingEdits(submittedForm) {
  const editedForms = listOtherEditedForms(submittedForm);
  if (!editedForms.length) return location.reload();
  const main = document.adoptNode((await fetchPage()).querySelector("main"));
  for (const form of editedForms) {
    const { op } = form.querySelector("[data-op]").dataset;
    main.querySelector(`form.stack:has([data-op=${op}])`)?.replaceWith(form);
    form.closest("details")?.setAttribute("open", "");
  }
  document.querySelector("main").replaceWith(main);
  recordInitialFields();
  showNotice();
}

// Other forms on the page edit the file that `form` has just saved.
function updateVersions(form, version) {
  for (const field of document.querySelectorAll("input[name=version]")) field.value = version;
  initialFields.set(form, readEditableFields(form));
}

// "/runs/{0.id}" takes its blanks from the operation's result.
function destination(pattern, result) {
  const pick = (_, path) => encodeURIComponent(path.split(".").reduce((value, key) => value[key], result));
  return inRelease(pattern.replace(/\{([\w.]+)\}/g, pick));
}

function addTurn(form, html) {
  const turns = document.querySelector("#turns");
  form.reset();
  form.querySelector("output").textContent = "";
  if (turns.contains(form)) form.remove();
  turns.insertAdjacentHTML("beforeend", html); // made, and escaped, by the server's templates
  turns.scrollTop = turns.scrollHeight;
  const waiting = turns.querySelector("[data-waits] button");
  if (waiting) setTimeout(() => waiting.isConnected && waiting.click(), 1500);
}

async function submit(form, button) {
  const { op, url, then, confirm: question } = { ...form.dataset, ...button.dataset };
  if (question && !confirm(question)) return false;
  const firstForm = form.dataset.submitFirst && document.querySelector(form.dataset.submitFirst);
  if (firstForm && hasUnsavedEdits(firstForm) && !(await submit(firstForm, firstForm.querySelector("[data-op]")))) return false;
  const losesEdits = then && then !== "reload" && !question && listOtherEditedForms(form).some((other) => other.elements.version);
  if (losesEdits && !confirm("This page has other edits that are not saved. Discard them?")) return false;
  const output = form.querySelector("output");
  form.setAttribute("aria-busy", "true");
  let isNavigating = false; // the form stays busy until then, so a second click adds nothing twice
  try {
    const fields = await encodeFields(form, button);
    const reply = await fetch(inRelease(url ?? `/forms/${op}`), {
      method: "POST",
      headers: { "X-CSRF-Token": document.querySelector("meta[name=csrf]").content },
      body: JSON.stringify(url ? Object.fromEntries(fields) : fields),
    });
    const answer = await reply.json();
    if (!reply.ok) throw new Error(answer.error);
    if (then && answer.notice) sessionStorage.setItem("notice", answer.notice);
    if ("turn" in form.dataset) addTurn(form, answer.html);
    else if (then === "reload") await reloadKeepingEdits(form);
    else if (then) location.assign(destination(then, answer.result));
    else {
      output.className = "";
      output.innerHTML = answer.html; // made, and escaped, by the server's templates
      if (op === "tag_eval") updateVersions(form, answer.result.version);
    }
    isNavigating = Boolean(then);
    return true;
  } catch (error) {
    output.className = "fault";
    output.textContent = error.message.replace(/^[a-z](?=[a-z]* )/, (first) => first.toUpperCase());
    output.scrollIntoView({ block: "nearest" });
    return false;
  } finally {
    if (!isNavigating) form.removeAttribute("aria-busy");
  }
}

// The back button can restore a page whose form was left busy.
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());

document.addEventListener("submit", (event) => {
  const { target: form, submitter: button } = event;
  if (!button?.dataset.op && !form.dataset.url) return;
  event.preventDefault();
  if (!form.hasAttribute("aria-busy")) submit(form, button);
});

document.addEventListener("change", ({ target }) => {
  if (target.matches("[data-instant] select")) target.form.submit();
});

document.addEventListener("click", ({ target }) => {
  const rows = target.closest("[data-rows]");
  if (target.matches("[data-remove]")) {
    target.closest("[data-row]").remove();
    rows.querySelector("[data-add]").focus();
  } else if (target.matches("[data-add]")) {
    const kind = rows.querySelector("[data-pick]")?.value;
    const list = rows.querySelector("[data-list]");
    list.append(rows.querySelector(kind ? `[data-kind=${kind}]` : "template").content.cloneNode(true));
    list.lastElementChild.querySelector("textarea, select, input[type=text]")?.focus();
  }
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") event.target.blur();
  if (event.target.matches("input, textarea, select") || event.ctrlKey || event.metaKey || event.altKey) return;
  const control = [...document.querySelectorAll("[data-key]")].find((one) => one.dataset.key === event.key);
  if (!control || event.repeat) return; // a held key must not answer the items that follow
  event.preventDefault();
  if (control.matches("textarea")) control.focus();
  else control.click();
});

// While something runs, its part of the page is fetched afresh, unless the reader is using it.
async function follow() {
  const live = document.querySelector("#live[data-live]");
  if (!live) return;
  try {
    if (!document.hidden && !live.querySelector("input:focus, select:focus, [aria-busy]")) {
      const page = await fetchPage();
      live.replaceWith(page.querySelector("#live") ?? live);
    }
  } catch {
    // The server may be restarting.
  }
  setTimeout(follow, 1000);
}
setTimeout(follow, 500);
