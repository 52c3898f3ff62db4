// Brushing for the parallel coordinates: axis i stands at x = i, and each point is one line.
function brushable(area, { data, layout, table }, list, onPoint) {
  const brushes = new Map(); // an axis's lowest and highest kept height
  const shapes = layout.shapes;

  function placeOf(event) {
    const box = area.querySelector(".nsewdrag").getBoundingClientRect();
    const along = ([low, high], share) => low + share * (high - low);
    return {
      x: along(layout.xaxis.range, (event.clientX - box.left) / box.width),
      y: along(layout.yaxis.range, (box.bottom - event.clientY) / box.height),
    };
  }

  function draw() {
    const dropped = new Set();
    for (const { x, y, customdata } of data) {
      x.forEach((axis, i) => {
        const [low, high] = brushes.get(axis) ?? [-Infinity, Infinity];
        if (y[i] < low || y[i] > high) dropped.add(customdata[i]);
      });
    }
    const only = (trace, isKept) => ({ ...trace, y: trace.y.map((y, i) => (dropped.has(trace.customdata[i]) === isKept ? NaN : y)) });
    const faint = data.map((trace) => ({ ...only(trace, false), opacity: 0.07, showlegend: false, hoverinfo: "skip" }));
    const boxes = [...brushes].map(([axis, [y0, y1]]) => ({ type: "rect", x0: axis - 0.04, x1: axis + 0.04, y0, y1, fillcolor: "#0072B255", line: { width: 0 } }));
    list.rows = table.rows.filter(([point]) => !dropped.has(point));
    list.turnTo(0);
    return Plotly.react(area, [...(dropped.size ? faint : []), ...data.map((trace) => only(trace, true))], { ...layout, shapes: [...shapes, ...boxes] });
  }

  let hovered = null;
  area.on("plotly_hover", ({ points }) => (hovered = points[0].customdata));
  area.on("plotly_unhover", () => (hovered = null));
  area.addEventListener("pointerdown", (down) => {
    const start = placeOf(down);
    const axis = Math.round(start.x);
    if (!down.target.classList.contains("nsewdrag") || Math.abs(start.x - axis) > 0.25) return;
    const point = hovered;
    const stop = new AbortController();
    const isDrag = (event) => Math.abs(event.clientY - down.clientY) > 3;
    const move = (event) => {
      if (!isDrag(event)) return;
      brushes.set(axis, [start.y, placeOf(event).y].sort((a, b) => a - b));
      draw();
    };
    const end = (event) => {
      stop.abort();
      if (isDrag(event)) move(event);
      else if (brushes.delete(axis)) draw();
      else if (point !== null) onPoint(point);
    };
    addEventListener("pointermove", move, { signal: stop.signal });
    addEventListener("pointerup", end, { signal: stop.signal });
  }, { capture: true });
}
