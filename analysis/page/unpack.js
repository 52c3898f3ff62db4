// Reads the page's payload; packing.py writes it.
async function unpack(element) {
  const stream = new Blob([Uint8Array.from(atob(element.textContent), (c) => c.charCodeAt(0))]).stream();
  const buffer = await new Response(stream.pipeThrough(new DecompressionStream("deflate"))).arrayBuffer();
  const length = new DataView(buffer).getUint32(0, true);
  const contents = JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 4, length)));

  // An array, or a sum of two, as its shape and its values in a row.
  function flat(value) {
    if (value.sum) {
      const [own, base] = value.sum.map(flat);
      return { shape: own.shape, values: own.values.map((each, i) => each + base.values[i]) };
    }
    const { shape, start, low, step } = contents.arrays[value.array_number];
    const size = shape.reduce((a, b) => a * b, 1);
    const from = 4 + length + start;
    const values = step
      ? Float64Array.from(new Uint8Array(buffer, from, size), (s) => (s === 255 ? NaN : low + s * step))
      : new Float64Array(buffer.slice(from, from + 8 * size));
    return { shape, values };
  }

  // A copy of any part of the contents, with its arrays in place.
  function restore(value) {
    if (Array.isArray(value)) return value.map(restore);
    if (value === null || typeof value !== "object") return value;
    if (!("array_number" in value || "sum" in value)) {
      return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, restore(item)]));
    }
    const { shape, values } = flat(value);
    if (shape.length === 1) return values;
    return Array.from({ length: shape[0] }, (_, i) => values.subarray(i * shape[1], (i + 1) * shape[1]));
  }

  return { ...contents, restore };
}
