// Two strips of small pictures, of the TLS and of the hot spots. A click flies to the place.

import * as L from "/leaflet/leaflet-src.esm.js";
import { element } from "./dom.js";
import { verdict } from "./outlines.js";
import { place } from "./stage.js";

const LEAST_FIELD_UM = 240;
const LARGEST_FIELD_UM = 40000;

function strip() {
  const made = element("div", { onwheel: (event) => made.scrollBy(event.deltaY, 0) });
  return made;
}

export const emptyGallery = () => element("div", { className: "ll-gallery" }, strip(), strip());

export function fillGallery(gallery, stage, outlines, drawn, measured) {
  const [ofTls, ofSpots] = gallery.children;
  const tls = drawn.tls.map((each) => {
    const shown = exhibit(stage, `TLS ${each.number}`, verdict(each), outlines.boundsOf(each), () => outlines.open(each));
    return Object.assign(shown, { className: each.counted ? "" : "ll-rejected" });
  });
  const spots = measured.hot_spots.map(({ x_um, y_um, per_mm2 }, index) => {
    const half = measured.hot_spot_um / 2;
    const bounds = L.latLngBounds(place([x_um - half, y_um - half]), place([x_um + half, y_um + half]));
    const density = `${Math.round(per_mm2).toLocaleString("en")} /mm²`;
    return Object.assign(exhibit(stage, `Hot spot ${index + 1}`, density, bounds), { className: "ll-hot" });
  });
  ofTls.replaceChildren(...tls);
  ofSpots.replaceChildren(...spots);
}

function exhibit(stage, title, note, bounds, onArrival = () => {}) {
  const { lat, lng } = bounds.getCenter();
  const extent = Math.max(bounds.getEast() - bounds.getWest(), bounds.getNorth() - bounds.getSouth());
  const side = Math.min(Math.max(1.2 * extent, LEAST_FIELD_UM), LARGEST_FIELD_UM);
  const src = stage.url(`field/${[side, lng, lat].map((um) => Math.max(Math.round(um), 0)).join("/")}`);
  const onclick = () => stage.flyTo(bounds).once("moveend", onArrival);
  const caption = element("span", {}, element("b", {}, title), note);
  return element("button", { onclick }, element("img", { loading: "lazy", alt: "", src }), caption);
}
