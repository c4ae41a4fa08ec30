// The vector layer: tumour, margin, nodes, drawn areas and TLS, with the cards that edit them.

import * as L from "/leaflet/leaflet-src.esm.js";
import { button, element } from "./dom.js";
import { place, places } from "./stage.js";

const GREY = "#6b7480";
const CLICKABLE = { fill: true, fillOpacity: 0, interactive: true };
const AREAS = { tumour: ["Tumour, as drawn", "Tumour"], left_out: ["Left out", "Necrosis"] };

export function verdict({ rejected, counted, mature }) {
  if (!counted) return rejected ? "rejected" : "left out";
  return mature ? "mature" : "immature";
}

const topmost = (tls) => place(tls.outline[0].reduce((best, point) => (point[1] < best[1] ? point : best)));

export class Outlines {
  layer = L.layerGroup();
  #shapes = new Map();

  // `onEdit` is null for someone who may only look.
  constructor(colours, onEdit) {
    this.colours = colours;
    this.onEdit = onEdit;
  }

  draw(drawn, measured) {
    this.layer.clearLayers();
    for (const rings of measured.margin) this.#trace(rings, this.colours["Invasive margin"], { weight: 1 }, null);
    for (const rings of measured.bed) this.#trace(rings, this.colours.Tumour);
    for (const rings of measured.nodes) this.#trace(rings, this.colours["Lymph node"]);
    for (const [kind, [title, colour]] of Object.entries(AREAS)) {
      drawn[kind].forEach((ring, index) => {
        const card = () => this.#card(title, "", { Erase: { action: "erase", kind, index } });
        this.#trace([ring], this.colours[colour], { ...CLICKABLE, dashArray: "7 5" }).bindPopup(card);
      });
    }
    this.#shapes = new Map(drawn.tls.map((tls) => [tls.number, this.#drawTls(tls)]));
  }

  boundsOf = (tls) => this.#shapes.get(tls.number).getBounds();
  open = (tls) => this.#shapes.get(tls.number).openPopup(topmost(tls));

  #trace(rings, color, style = {}, casing = "#fff") {
    const line = (own) => L.polygon(places(rings), { fill: false, interactive: false, ...own }).addTo(this.layer);
    if (casing) line({ color: casing, weight: 5, opacity: 0.85 });
    return line({ color, weight: 2.5, ...style });
  }

  #drawTls(tls) {
    const style = { ...CLICKABLE, dashArray: tls.counted ? null : "4 6" };
    const shape = this.#trace(tls.outline, tls.counted ? this.colours.TLS : GREY, style);
    for (const rings of tls.counted ? tls.centres : []) this.#trace(rings, this.colours["Germinal centre"], {}, "#000");
    const className = `ll-number ${tls.counted ? "" : "ll-rejected"}`;
    const icon = L.divIcon({ className, html: String(tls.number), iconSize: null });
    L.marker(topmost(tls), { icon, interactive: false, keyboard: false }).addTo(this.layer);
    return shape.bindPopup(() => this.#tlsCard(tls), { offset: [0, -4] });
  }

  #tlsCard(tls) {
    const judge = (action) => ({ action, number: tls.number });
    const origin = tls.confidence === null ? "drawn" : `confidence ${tls.confidence.toFixed(2)}`;
    const maturity = tls.mature ? { "Call immature": judge("immature") } : { "Call mature": judge("mature") };
    const edits = tls.rejected ? { Restore: judge("restore") } : { Reject: judge("reject"), ...maturity };
    return this.#card(`TLS ${tls.number}`, `${tls.mm2.toFixed(3)} mm², ${verdict(tls)}, ${origin}`, edits);
  }

  #card(title, facts, edits) {
    const buttons = Object.entries(this.onEdit ? edits : {}).map(([label, edit]) => button(label, () => this.onEdit(edit)));
    return element("div", { className: "ll-card" }, element("b", {}, title), element("p", {}, facts), ...buttons);
  }
}
