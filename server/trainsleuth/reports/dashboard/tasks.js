// The tab of all tasks. It only filters the rows and adds them up.

const tasks = data.tasks.map((row) => Object.fromEntries(data.task_keys.map((key, index) => [key, row[index]])));
const low = data.low_utilisation;
const lowById = new Map(low.tasks.map((task) => [task.job_id, task]));
const hasEnded = (task) => !task.holding && ["succeeded", "failed", "stopped"].includes(task.phase);

const STATES = {
  active: (task) => !hasEnded(task),
  holding: (task) => task.holding,
  queued: (task) => task.phase === "queued",
  ended: hasEnded,
  all: () => true,
};
const FIELDS = ["region", "cluster", "pool", "type", "user"];
const SHARE_ROWS = 8;
const NO_FILTER = { search: "", state: "active", idleOnly: false };

let filter = { ...NO_FILTER };
const orders = { waiting: {}, low: { key: "wasted", descending: true }, tasks: {} };
const controls = el("div", { class: "filters" });
const taskPanels = el("div");

const nameOf = (field, value) => (value === null ? label("not_named") : field === "type" ? label(`type.${value}`) : value);

function setFilter(change) {
  filter = { ...filter, ...change };
  drawTasks();
}

function replaceFilter(wanted) {
  filter = { ...NO_FILTER, ...wanted };
  drawControls();
  drawTasks();
}

function drawControls() {
  const search = el("input", { type: "search", name: "search", input: () => setFilter({ search: search.value }) });
  search.value = filter.search;
  const idleOnly = el("input", {
    type: "checkbox", name: "idle_only", checked: filter.idleOnly, change: () => setFilter({ idleOnly: idleOnly.checked }),
  });
  const fields = FIELDS.flatMap((field) => {
    const options = [...new Set(tasks.map((task) => task[field]))].map((value) => [value, nameOf(field, value)]);
    if (options.every(([value]) => value === null)) return [];
    options.sort((a, b) => collator.compare(a[1], b[1]));
    return choice(field, [[undefined, label("any")], ...options], filter[field], (value) => setFilter({ [field]: value }));
  });
  const states = Object.keys(STATES).map((state) => [state, label(`state.${state}`)]);
  controls.replaceChildren(
    el("label", {}, muted(label("search")), search), ...fields,
    choice("state", states, filter.state, (state) => setFilter({ state })),
    el("label", { class: "tick" }, idleOnly, label("idle_only")),
    el("button", { name: "reset", click: () => replaceFilter({}) }, label("reset")));
}

function matching() {
  const words = filter.search.trim().toLowerCase();
  return tasks.filter((task) =>
    FIELDS.every((field) => filter[field] === undefined || task[field] === filter[field]) &&
    (task.preemptible || !filter.idleOnly) &&
    (!words || `${task.name} ${task.job_id}`.toLowerCase().includes(words)));
}

function shares(field, holders) {
  const groups = new Map();
  for (const task of holders) (groups.get(task[field]) ?? groups.set(task[field], []).get(task[field])).push(task);
  const rows = [...groups].map(([value, group]) => ({ value, gpus: sum(group.map((t) => t.gpus_held)), jobs: group.length }));
  rows.sort((a, b) => b.gpus - a.gpus || b.jobs - a.jobs);
  const share = ({ value, gpus, jobs }) =>
    el("button", { class: "share", click: () => replaceFilter({ ...filter, [field]: value }) },
      el("span", { class: "name", title: nameOf(field, value) }, nameOf(field, value)),
      meter(gpus / (rows[0].gpus || 1)), el("b", {}, figure(gpus)), muted(taskCount(jobs)));
  const rest = rows.slice(SHARE_ROWS);
  return panel(`by_${field}`, rows.length ? rows.slice(0, SHARE_ROWS).map(share) : muted(label("no_rows")),
    rest.length > 0 && el("details", {}, el("summary", {}, label("more", { count: rest.length })), rest.map(share)));
}

const taskCount = (count) => label(count === 1 ? "one_task" : "some_tasks", { count: figure(count) });
const text = (key, name = key) => ({ key, value: (row) => row[name] });
const number = (key, name, show) => ({ ...text(key, name), numeric: true, show });
const tag = (words, kind = "", title = null) => el("span", { class: `tag ${kind}`, title }, words);
const twoLines = (first, second) => [el("div", {}, first), second && el("div", { class: "muted small" }, second)].filter(Boolean);

// Only what holds resources has a figure to be missing.
const absent = (task) => (task.holding === false ? muted("–") : unknown());
const percent = (task, value, kind) => (value === null ? absent(task) : [meter(value / 100, kind), `${figure(value)}%`]);

const NAME = { ...text("task", "name"), show: (t) => el("div", { class: "task" }, twoLines(t.name, t.job_id !== t.name && t.job_id)) };
const TYPE = { key: "type", value: (task) => nameOf("type", task.type) };
const GPU_USE = number("gpu_use", "gpu_utilisation", (task) =>
  task.gpus === 0 && task.gpu_utilisation === null
    ? muted("–")
    : percent(task, task.gpu_utilisation, lowById.has(task.job_id) ? "low" : ""));
const CPU_USE = number("cpu_use", "cpu_utilisation", (task) => percent(task, task.cpu_utilisation));
const AGE = number("age", "utilisation_age_seconds", (task) =>
  task.utilisation_age_seconds === null ? muted("–") : span(task.utilisation_age_seconds));

const TASK_COLUMNS = [
  NAME,
  { ...TYPE, show: (task) => twoLines(TYPE.value(task), task.kind) },
  text("user"),
  { key: "place", value: (task) => [task.region, task.cluster].filter(Boolean).join(" / ") || null },
  text("pool"),
  number("instances", "instances", (task) => twoLines(figure(task.instances), task.instance_type)),
  { key: "gpus", numeric: true, value: (task) => (task.holding ? task.gpus_held : task.gpus) },
  GPU_USE, CPU_USE, AGE,
  number("running", "running_seconds", (task) => (task.running_seconds === null ? absent(task) : span(task.running_seconds))),
  {
    ...text("status"),
    show: (task) => [tag(task.status, task.phase), task.preemptible && tag(label(task.preempted ? "preempted" : "idle"))].filter(Boolean),
  },
];

const LOW_COLUMNS = [
  NAME, TYPE, text("user"), text("pool"), number("gpus", "gpus"), GPU_USE, CPU_USE,
  number("low_for", "low_seconds", (task) => `${task.onset_known ? "" : "≥ "}${span(task.low_seconds)}`),
  number("wasted", "gpu_hours_wasted"),
  {
    key: "checks",
    value: (task) => task.checks.join(),
    show: (task) => task.checks.map((check) => tag(label(`check.${check}`), "", low.checks[check])),
  },
];

function lowPanel(lowTasks, withGpus) {
  const unmeasured = withGpus.filter((task) => task.gpu_utilisation === null).length;
  const checks = Object.entries(low.checks).filter(([name]) => lowTasks.some((task) => task.checks.includes(name)));
  return panel("low",
    el("p", { class: "muted" }, label("low_rule", { threshold: low.threshold }),
      unmeasured > 0 && label("low_unmeasured", { count: figure(unmeasured), total: figure(withGpus.length) })),
    low.jobs !== null && table(LOW_COLUMNS, lowTasks, orders.low),
    checks.length > 0 && el("ul", { class: "checks" },
      checks.map(([name, question]) => el("li", {}, tag(label(`check.${name}`)), question))));
}

function waitingPanel() {
  if (!data.waiting) return null;
  const [headline, job] = data.sentences.waiting;
  return el("section", { class: "panel", id: "waiting" }, el("h2", {}, sentence(headline)), el("p", {}, sentence(job)),
    data.waiting.tasks.length > 0 && table(TASK_COLUMNS, data.waiting.tasks, orders.waiting));
}

function drawTasks() {
  const chosen = matching();
  const [holders, queued] = [chosen.filter(STATES.holding), chosen.filter(STATES.queued)];
  const withGpus = holders.filter((task) => task.gpus_held);
  const lowTasks = withGpus.flatMap((task) => lowById.get(task.job_id) ?? []);
  const measured = withGpus.length === 0 || (low.jobs !== null && withGpus.some((t) => t.gpu_utilisation !== null));
  const lowSum = (key) => figure(measured ? sum(lowTasks.map((task) => task[key])) : null);
  const awaited = queued.map((task) => task.gpus && Math.max(0, task.gpus - task.gpus_held));
  taskPanels.replaceChildren(
    el("div", { class: "cards" },
      card("held", figure(sum(holders.map((task) => task.gpus_held))), taskCount(holders.length)),
      card("awaited", figure(sum(awaited)), taskCount(queued.length)),
      card("low_gpus", lowSum("gpus"), measured && taskCount(lowTasks.length), lowTasks.length ? "warning" : ""),
      card("wasted", lowSum("gpu_hours_wasted"), null, lowTasks.length ? "warning" : "")),
    el("div", { class: "columns" }, ["user", "pool", "type"].map((field) => shares(field, holders))),
    lowPanel(lowTasks, withGpus),
    panel("tasks", table(TASK_COLUMNS, chosen.filter(STATES[filter.state]), orders.tasks)));
}

function tasksTab() {
  replaceFilter({});
  return [waitingPanel(), controls, taskPanels,
    definitions(["held", "running_time", "utilisation", "low_utilisation", "gpu_hours_wasted"])];
}
