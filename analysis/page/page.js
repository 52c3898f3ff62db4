// Unpacks the figures (see packing.py), draws them, and gives each its drop-down choices.
(async () => {
  const packed = atob(document.getElementById("payload").textContent);
  const stream = new Blob([Uint8Array.from(packed, (c) => c.charCodeAt(0))]).stream();
  const buffer = await new Response(stream.pipeThrough(new DecompressionStream("deflate"))).arrayBuffer();
  const length = new DataView(buffer).getUint32(0, true);
  const { figures, arrays } = JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 4, length)));

  function array({ shape, start, low, step }) {
    const size = shape.reduce((a, b) => a * b, 1);
    const from = 4 + length + start;
    const values = step
      ? Float64Array.from(new Uint8Array(buffer, from, size), (s) => (s === 255 ? NaN : low + s * step))
      : new Float64Array(buffer.slice(from, from + 8 * size));
    if (shape.length === 1) return values;
    return Array.from({ length: shape[0] }, (_, i) => values.subarray(i * shape[1], (i + 1) * shape[1]));
  }

  function restore(value) {
    if (Array.isArray(value)) return value.map(restore);
    if (value === null || typeof value !== "object") return value;
    if ("array_number" in value) return array(arrays[value.array_number]);
    return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, restore(item)]));
  }

  for (const element of document.querySelectorAll("figure")) {
    const { choices, keys, plots } = figures[element.dataset.number];
    const menus = choices.map((name, place) => {
      const menu = document.createElement("select");
      const options = [...new Set(keys.map((key) => key[place]))];
      menu.append(...options.map((option) => new Option(option, option)));
      const label = document.createElement("label");
      label.append(name, " ", menu);
      if (options.length > 1 || place === 0) element.querySelector(".choices").append(label);
      return menu;
    });
    // Not every combination exists, so take the nearest that has the choice just made.
    const draw = (changed) => {
      const score = (key) => key.reduce((sum, part, i) => sum + (part === menus[i].value) * (i === changed ? 99 : 9 - i), 0);
      const best = keys.reduce((top, key, i) => (score(key) > score(keys[top]) ? i : top), 0);
      keys[best].forEach((part, i) => (menus[i].value = part));
      const { data, layout } = restore(plots[best]);
      const config = { responsive: true, displaylogo: false, showSendToCloud: false, toImageButtonOptions: { format: "svg", filename: element.id } };
      element.querySelector(".plot").style.height = `${layout.height}px`;
      return Plotly.newPlot(element.querySelector(".plot"), data, layout, config);
    };
    menus.forEach((menu, place) => menu.addEventListener("change", () => draw(place)));
    await draw(-1);
    await new Promise((resume) => setTimeout(resume));
  }
  document.body.dataset.drawn = "all";
})();
