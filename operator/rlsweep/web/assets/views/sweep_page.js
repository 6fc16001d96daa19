// The page of one sweep.
import { board } from "core/board";
import { element } from "core/dom";
import { selectionOf } from "core/selection";
import { coordinatesView } from "views/coordinates";
import { curvesView } from "views/curves";
import { failuresView } from "views/failures";
import { header } from "views/header";
import { importanceView } from "views/importance";
import { scatterView } from "views/scatter";
import { selectionBar } from "views/selection_bar";
import { leaderboardView, trialsView } from "views/tables";
import { timelineView } from "views/timeline";
import { configView, rankingsView, scheduleView, winnerView } from "views/winner";

// The context has the `model`, and either `live`, with the server's calls, or the report's `importance`.
export function sweepPage() {
  const parts = [
    header(),
    selectionBar(),
    board([
      winnerView(),
      curvesView(4),
      leaderboardView(),
      failuresView(),
      scheduleView(),
      rankingsView(),
      coordinatesView(),
      scatterView(),
      importanceView(),
      timelineView(),
      trialsView(),
      configView(),
    ]),
  ];

  function update(context, byUser) {
    const selection = selectionOf(context.model);
    for (const part of parts) part.update({ ...context, selection }, byUser);
  }

  return {
    node: element(
      "div",
      {},
      parts.map((part) => part.node),
    ),
    update,
    close: parts[2].close,
  };
}
