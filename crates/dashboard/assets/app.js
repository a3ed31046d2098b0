// Joins the server's updates to the page's parts.

import { showClusters } from './clusters.js';
import { openDetail } from './detail.js';
import { find, onPress } from './dom.js';
import { Fleet } from './fleet.js';
import { showGrid, startGrid } from './grid.js';
import { showNotices } from './notices.js';
import { showRollouts } from './rollouts.js';
import { follow, takeToken } from './server.js';

let fleet = new Fleet();
/** @type {import('./types.js').Link} */
let link = 'connecting';
let isDrawDue = false;

function draw() {
  isDrawDue = false;
  showNotices(fleet, link);
  showClusters(fleet);
  showRollouts(fleet, showGrid(fleet));
}

/** At most once a frame, and never in a hidden tab. */
function drawSoon() {
  if (!isDrawDue) requestAnimationFrame(draw);
  isDrawDue = true;
}

takeToken();
addEventListener('hashchange', takeToken);
startGrid(draw);
for (const list of ['rows', 'rollouts']) {
  onPress(find(list, HTMLElement), (id) => openDetail(id, () => fleet));
}
draw();
follow(
  (update, isFirst) => {
    if (isFirst) fleet = new Fleet();
    fleet.apply(update);
    link = 'open';
    drawSoon();
  },
  (broken) => {
    link = broken;
    drawSoon();
  },
);
