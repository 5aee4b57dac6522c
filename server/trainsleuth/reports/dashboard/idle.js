// The tab of idle tasks. Each choice of its filters was analysed beforehand, and is one of `data.idle_views`.

const wanted = { hours: null, place: data.idle_views[0] };
const userOrder = {};
const idlePanels = el("div");

function showTasksOf(user) {
  const { field, value } = wanted.place;
  replaceFilter({ user, idleOnly: true, state: "all", ...(field && { [field]: value }) });
  showTab("all_tasks");
}

const marked = (key) =>
  number(`users.${key}`, key, (user) => [user.outlier.includes(key) && tag(label("outlier"), "warning"), figure(user[key])].filter(Boolean));

const USER_COLUMNS = [
  { ...text("user"), show: ({ user }) => el("button", { class: "link", click: () => showTasksOf(user) }, nameOf("user", user)) },
  marked("tasks"), number("users.pods", "pods"), marked("gpus_requested"), number("users.cpus_requested", "cpus_requested"),
  number("gpu_hours", "gpu_hours"), number("preempted", "preempted"),
];

function drawIdle() {
  const { idle, details } = data.idle_views.find(
    (view) => view.hours === wanted.hours && view.field === wanted.place.field && view.value === wanted.place.value);
  const period = el("p", { class: "muted" }, label("period_shown", { since: moment(details.since), until: moment(details.until) }));
  if (idle.submitted === 0) {
    idlePanels.replaceChildren(period, el("section", { class: "panel" }, el("p", {}, label("no_idle")), sentences(details.notes)));
    return;
  }
  const readings = details.readings.filter((each, index, all) => each.text !== all[index - 1]?.text);
  idlePanels.replaceChildren(
    period,
    el("div", { class: "cards" },
      card("submitted", figure(idle.submitted), null),
      card("gpu_hours", figure(idle.gpu_hours), null),
      card("mean_runtime", span(idle.mean_runtime_seconds), null),
      card("first_preemption", idle.preempted === 0 ? "–" : span(idle.first_preemption_p50_seconds), null),
      card("preempted_of_total", [figure(idle.preempted), ` / ${figure(idle.submitted)}`], null),
      card("preemption_rate", idle.preemption_rate === null ? unknown() : `${figure(100 * idle.preemption_rate)}%`, null)),
    el("div", { class: "columns wide" },
      panel("trend_submitted", submissionsChart(details)), panel("trend_preemption", preemptionChart(details))),
    panel("readings",
      el("ul", { class: "readings" }, readings.map((each) => el("li", { class: each.holds ? "holds" : null }, sentence(each.text)))),
      sentences(details.notes)),
    panel("users", table(USER_COLUMNS, details.users, userOrder)));
}

function idleTab() {
  const choose = (key) => (value) => {
    wanted[key] = value;
    drawIdle();
  };
  const periods = [...new Set(data.idle_views.map((view) => view.hours))].map((hours) =>
    [hours, hours === null ? label("whole_period") : label(hours > 24 ? "last_days" : "last_hours", { hours, days: hours / 24 })]);
  const places = data.idle_views.filter((view) => view.hours === null).map((view) =>
    [view, view.field ? `${label(view.field)} · ${view.value}` : label("any")]);
  drawIdle();
  return [
    el("div", { class: "filters" },
      choice("period", periods, null, choose("hours")), choice("where", places, wanted.place, choose("place"))),
    idlePanels,
    definitions(["submitted", "running_time", "gpu_hours", "mean_runtime_seconds", "first_preemption_p50_seconds",
      "preemption_rate", "trend", "outlier"]),
  ];
}
