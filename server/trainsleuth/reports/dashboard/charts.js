// The two trend charts, as SVG.

const CHART = { width: 600, height: 240, left: 44, right: 12, top: 20, bottom: 28 };

const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// The axes, and the functions that place a step of the trend and a value on them.
function frame(key, details, highest) {
  const { width, height, left, right, top, bottom } = CHART;
  const magnitude = 10 ** Math.floor(Math.log10(Math.max(highest / 4, 1)));
  const tick = [1, 2, 5, 10].map((each) => each * magnitude).find((each) => 4 * each >= highest);
  const ticks = Math.max(1, Math.ceil(highest / tick));
  const band = (width - left - right) / details.trend.length;
  const x = (index) => left + band * (index + 0.5);
  const y = (value) => height - bottom - ((height - top - bottom) * value) / (ticks * tick);
  const chart = svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label(key) });
  for (let value = 0; value <= ticks * tick; value += tick) {
    chart.append(
      svg("line", { class: "grid", x1: left, x2: width - right, y1: y(value), y2: y(value) }),
      svg("text", { x: left - 8, y: y(value) + 4, "text-anchor": "end" }, figure(value)));
  }
  const every = Math.ceil(details.trend.length / 6);
  details.trend.forEach((point, index) => {
    const text = moment(point.start).slice(5, details.trend_step_seconds < 86400 ? 16 : 10);
    if (index % every === 0) chart.append(svg("text", { x: x(index), y: height - 8, "text-anchor": "middle" }, text));
  });
  return { chart, band, x, y };
}

const legend = (...keys) =>
  el("div", { class: "legend muted" }, keys.map((key) => el("span", {}, el("i", { class: key }), label(key))));

function submissionsChart(details) {
  const { chart, band, x, y } = frame("trend_submitted", details, Math.max(...details.trend.map((p) => p.submitted)));
  const width = Math.min(40, 0.7 * band);
  details.trend.forEach((point, index) => {
    const bar = (key, value) =>
      svg("rect", { class: key, x: x(index) - width / 2, width, y: y(value), height: y(0) - y(value), rx: 2 });
    const said = ["submitted", "preempted"].map((key) => `${label(key)} ${point[key] ?? label("unknown")}`);
    chart.append(svg("g", { class: "step" },
      svg("title", {}, [`${moment(point.start)} UTC`, ...said].join("\n")),
      bar("submitted", point.submitted), bar("preempted", point.preempted ?? 0),
      svg("text", { x: x(index), y: y(point.submitted) - 5, "text-anchor": "middle" }, figure(point.submitted))));
  });
  return [legend("submitted", "preempted"), chart];
}

function preemptionChart(details) {
  const seconds = (point, key) => point[`first_preemption_${key}_seconds`];
  const longest = Math.max(...details.trend.flatMap((point) => [seconds(point, "mean") ?? -1, seconds(point, "p50") ?? -1]));
  if (longest < 0) return el("p", { class: "muted" }, label("no_preemption_times"));
  const [unit, unitKey] = longest > 4 * 3600 ? [3600, "in_hours"] : [60, "in_minutes"];
  const { chart, x, y } = frame("trend_preemption", details, longest / unit);
  for (const key of ["mean", "p50"]) {
    // A step with no preemption breaks the line: it has no value, which is not zero.
    let path = "";
    const dots = details.trend.map((point, index) => {
      if (seconds(point, key) === null) return null;
      const [cx, cy] = [x(index), y(seconds(point, key) / unit)];
      path += `${index && seconds(details.trend[index - 1], key) !== null ? "L" : "M"}${cx} ${cy}`;
      const said = `${moment(point.start)} UTC\n${label(key)} ${span(seconds(point, key))}`;
      // The mean's dot is larger, so that it still shows where the two are equal.
      return svg("circle", { class: key, cx, cy, r: key === "mean" ? 6 : 3.5 }, svg("title", {}, said));
    });
    chart.append(svg("g", {}, svg("path", { class: key, d: path }), dots));
  }
  const heading = legend("mean", "p50");
  heading.append(el("span", {}, label(unitKey)));
  return [heading, chart];
}
