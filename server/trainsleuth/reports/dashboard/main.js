// The heading and the two tabs.

const tabs = Object.entries({ all_tasks: tasksTab, idle_tasks: idleTab }).map(([key, build]) => ({
  key,
  button: el("button", { role: "tab", "aria-controls": key, click: () => showTab(key) }, label(key)),
  content: el("div", { role: "tabpanel", id: key }, build()),
}));

function showTab(shown) {
  for (const { key, button, content } of tabs) {
    button.setAttribute("aria-selected", key === shown);
    content.hidden = key !== shown;
  }
  scrollTo(0, 0);
}

document.body.append(el("main", {},
  el("header", {}, el("h1", {}, label("title")), el("p", { class: "muted" }, sentence(data.sentences.scope[0]))),
  sentences([...data.sentences.partial, ...data.sentences.gaps], "banner"),
  sentences(data.notes),
  el("nav", { role: "tablist" }, tabs.map((tab) => tab.button)),
  tabs.map((tab) => tab.content)));
showTab("all_tasks");
