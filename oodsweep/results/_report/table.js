// The view's points as a table to read, and as CSV to save.

const MAX_ROWS = 500;

// The axes that tell a series' points apart: x, the class, and the tied axes that follow from those.
function rowAxesOf(view) {
  const running = view.boxes ? [view.along, "label"] : [view.along];
  const own = view.x.over ? running.slice(1) : running;
  const follows = ({ name, over }) =>
    name !== view.x.name &&
    !view.x.over &&
    !over.includes(view.lines?.name) &&
    over.some((axis) => running.includes(axis));
  return [...new Set([view.x, ...own.map((name) => axes.get(name)), ...view.tied.filter(follows)])];
}

function addHeading(row, text, scope) {
  row.append(Object.assign(document.createElement("th"), { textContent: text, scope }));
}

function drawTable(view, series) {
  const rowAxes = rowAxesOf(view);
  const rows = new Map();
  for (const { position, points } of series) {
    for (const point of points) {
      const key = rowAxes.map((axis) => positionOf(axis, point.cell)).join();
      if (!rows.has(key)) rows.set(key, { first: point, points: [] });
      rows.get(key).points[position] = point;
    }
  }

  const table = element("table");
  table.replaceChildren();
  const head = table.createTHead().insertRow();
  for (const { name } of rowAxes) addHeading(head, name, "col");
  for (const { name } of series) {
    const heading = view.lines?.name === "detector" ? name : `${view.lines?.name}=${name}`;
    addHeading(head, view.lines ? heading : view.metric.name, "col");
  }
  const body = table.createTBody();
  const ordered = [...rows.values()].sort((a, b) => a.first.step - b.first.step);
  for (const { first, points } of ordered.slice(0, MAX_ROWS)) {
    const row = body.insertRow();
    for (const axis of rowAxes) addHeading(row, labelOf(axis, first.cell), "row");
    for (const { position } of series) {
      const point = points[position];
      const entry = row.insertCell();
      entry.textContent = point ? spellPoint(view, point) : "";
      entry.classList.toggle("reason", Boolean(point?.reason));
    }
  }
  element("more").textContent = rows.size > MAX_ROWS ? `The table has the first ${MAX_ROWS} of ${rows.size} rows.` : "";
}

// A spreadsheet would run a label that starts like a formula.
function csvText(text) {
  const isFormula = /^(\s*[=+\-@]|[\t\r])/.test(text) && Number.isNaN(Number(text));
  const safe = isFormula ? `'${text}` : text;
  return /[",\r\n]/.test(safe) ? `"${safe.replaceAll('"', '""')}"` : safe;
}

function csvNumber(value) {
  if (Number.isNaN(value)) return "";
  if (!Number.isFinite(value)) return value > 0 ? "inf" : "-inf";
  return String(Number(value.toPrecision(7))); // the page holds no more digits
}

function csvOf(view, series) {
  const columns = [...view.metric.axes.map((name) => axes.get(name)), ...view.tied];
  const heading = [...columns.map(({ name }) => csvText(name)), "metric", "mean", "error", "count", "reason"];
  const rows = series.flatMap(({ points }) =>
    points.map(({ cell, mean, error, count, reason }) => [
      ...columns.map((axis) => axis.numbers?.[positionOf(axis, cell)] ?? csvText(labelOf(axis, cell))),
      ...[csvText(view.metric.name), csvNumber(mean), csvNumber(error), count, reason],
    ]),
  );
  return [heading, ...rows].map((row) => `${row.join(",")}\n`).join("");
}

function downloadCsv(view, series) {
  const href = URL.createObjectURL(new Blob([csvOf(view, series)], { type: "text/csv" }));
  const download = `${view.metric.name}-${view.error.name}.csv`;
  Object.assign(document.createElement("a"), { href, download }).click();
}
