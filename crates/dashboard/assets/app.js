// Joins the server's updates and the page's address to the page's parts.

import { watchAddress } from './address.js';
import { showAttention } from './attention.js';
import { showClusters } from './clusters.js';
import { showLegend } from './copies.js';
import { showDetail } from './detail.js';
import { Fleet } from './fleet.js';
import { showGrid, startGrid } from './grid.js';
import { showNotices } from './notices.js';
import { showRollouts } from './rollouts.js';
import { follow, takeToken } from './server.js';

const fleet = new Fleet();
/** @type {import('./types.js').Link} */
let link = 'connecting';
let isDrawDue = false;

function draw() {
  isDrawDue = false;
  showNotices(fleet, link);
  showAttention(fleet);
  showClusters(fleet);
  showRollouts(fleet, showGrid(fleet));
  showDetail(fleet, link);
}

/** At most once a frame, and never in a hidden tab. */
function drawSoon() {
  if (!isDrawDue) requestAnimationFrame(draw);
  isDrawDue = true;
}

takeToken();
addEventListener('hashchange', takeToken);
addEventListener('resize', drawSoon);
watchAddress(draw);
startGrid();
showLegend();
draw();
follow(
  (update) => {
    if (fleet.apply(update) || link !== 'open') drawSoon();
    link = 'open';
  },
  (broken) => {
    link = broken;
    drawSoon();
  },
);
