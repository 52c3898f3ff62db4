// Saves what a figure shows as CSV, with the columns that saving.py writes.
function plainText(value) {
  return typeof value === "string" ? new DOMParser().parseFromString(value, "text/html").body.textContent : value;
}

function traceRows(trace) {
  const names = { panel: plainText(trace.meta), series: plainText(trace.name ?? "") };
  const [x, y] = [trace.x, trace.y].map((values) => Array.from(values, plainText));
  if (trace.z) return y.flatMap((up, row) => x.map((across, i) => ({ ...names, x: across, y: up, value: trace.z[row][i] })));
  const labels = trace.hovertext ?? trace.text;
  return x.map((across, i) => ({
    ...names,
    x: across,
    y: y[i],
    ...(ArrayBuffer.isView(trace.marker?.color) && { value: trace.marker.color[i] }),
    ...(trace.error_y && { y_min: y[i] - trace.error_y.arrayminus[i], y_max: y[i] + trace.error_y.array[i] }),
    ...(trace.base && { x_start: trace.base[i] }),
    ...(labels && { label: plainText(labels[i]) }),
  }));
}

function csvCell(value) {
  if (typeof value !== "string") return Number.isFinite(value) ? value : "";
  const safe = /^ *[=+\-@\t\r]/.test(value) ? `'${value}` : value; // or a spreadsheet would run it
  return `"${safe.replaceAll('"', '""')}"`;
}

function saveNumbers(name, { data, table }) {
  let header = table?.columns.map((column) => column.name);
  let rows = table?.rows;
  if (!table) {
    const records = data.filter((trace) => trace.hoverinfo !== "skip").flatMap(traceRows).filter((record) => record.x !== null);
    header = [...new Set(records.flatMap(Object.keys))];
    rows = records.map((record) => header.map((column) => record[column]));
  }
  const lines = [header, ...rows].map((row) => `${row.map(csvCell).join(",")}\n`);
  const href = URL.createObjectURL(new Blob(["\ufeff", ...lines], { type: "text/csv" }));
  make("a", { href, download: `${name}.csv` }).click();
}
