import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import UPlot from "uplot";
import { Card, clockTime, Empty } from "./basics.js";

const HEIGHT = 150;

export interface Line {
  /** A colour of the theme. */
  tone: "good" | "bad" | "active" | "accent";
  /** Needed where a plot has two. */
  label?: string;
  values: (number | null)[];
  /** It has a value at few of the points, so each is marked. */
  isSparse?: boolean;
}

interface PlotProps {
  title: string;
  times: number[];
  lines: Line[];
  format(value: number): string;
  empty: string;
  /** What the header says while no point is pointed at. Default: the latest point. */
  overall?: string;
  /** With this, `times` are the steps of a training job, and a click on one opens it. */
  onOpenStep?(step: number): void;
}

export function Plot({ title, times, lines, format, empty, overall, onOpenStep }: PlotProps): VNode {
  const [pointedAt, setPointedAt] = useState<number | null>(null);
  const latest = Math.max(-1, ...lines.map(({ values }) => values.findLastIndex((value) => value !== null)));
  const at = pointedAt ?? latest;
  const reading = lines.map(({ tone, label, values }) => {
    const value = values[at];
    return (
      value != null && (
        <b key={tone} class={`text-${tone}`}>
          {format(value)} {label}
        </b>
      )
    );
  });
  return (
    <Card
      title={title}
      aside={
        latest >= 0 &&
        (pointedAt === null && overall !== undefined
          ? overall
          : [
              ...reading,
              <span key="time">at {onOpenStep ? `step ${times[at]}` : clockTime(times[at] ?? 0)}</span>,
            ])
      }
    >
      {latest < 0 ? (
        <Empty>{empty}</Empty>
      ) : (
        <Canvas {...{ title, times, lines, format, onOpenStep }} onPoint={setPointedAt} />
      )}
    </Card>
  );
}

function Canvas({
  title,
  times,
  lines,
  format,
  onPoint,
  onOpenStep,
}: Omit<PlotProps, "empty"> & { onPoint(index: number | null): void }): VNode {
  const holder = useRef<HTMLDivElement>(null);
  const plot = useRef<UPlot | undefined>(undefined);
  const openStep = useRef(onOpenStep);
  openStep.current = onOpenStep;

  useEffect(() => {
    const element = holder.current as HTMLDivElement;
    // A canvas cannot use the theme's variables, so they are resolved at each drawing.
    const colour =
      (name: string, opacity = 1) =>
      (): string => {
        element.style.color = `var(--${name})`;
        return getComputedStyle(element).color.replace("rgb", "rgba").replace(")", `, ${opacity})`);
      };
    const axis = { stroke: colour("muted"), font: "11px Inter, system-ui", ticks: { show: false }, gap: 4 };
    const options: UPlot.Options = {
      width: element.clientWidth,
      height: HEIGHT,
      padding: [8, 32, 0, 0],
      legend: { show: false },
      cursor: { y: false, drag: { x: false } },
      hooks: { setCursor: [({ cursor }) => onPoint(cursor.idx ?? null)] },
      scales: {
        x: { time: !onOpenStep, range: (_, least, most) => [least, Math.max(most, least + 1)] },
        y: { range: (_, least, most) => [Math.min(least, 0), most > 0 ? most * 1.1 : 1] },
      },
      axes: [
        {
          ...axis,
          size: 28,
          gap: 9,
          space: 80,
          incrs: onOpenStep ? WHOLE_STEPS : TIME_STEPS,
          grid: { show: false },
          values: (_, ticks, _axis, _space, step) =>
            ticks.map((tick) => (onOpenStep ? String(tick) : timeLabel(tick, step))),
        },
        {
          ...axis,
          size: 56,
          space: 32,
          grid: { stroke: colour("line"), width: 1 },
          values: (_, ticks) => ticks.map(format),
        },
      ],
      series: [
        {},
        ...lines.map(({ tone, isSparse }) => ({
          stroke: colour(tone),
          fill: isSparse ? undefined : colour(tone, 0.1),
          width: 1.75,
          spanGaps: true,
          points: {
            show: (self: UPlot) => isSparse || self.data[0].length < 12,
            size: 5,
            fill: colour(tone),
          },
        })),
      ],
    };
    const made = new UPlot(options, [[], ...lines.map(() => [])], element);
    plot.current = made;
    if (onOpenStep) made.over.style.cursor = "pointer";
    // uPlot swallows a click that it takes for the end of a drag.
    made.over.addEventListener("pointerup", ({ offsetX, button }) => {
      const step = made.data[0][made.posToIdx(offsetX)];
      if (step !== undefined && button === 0) openStep.current?.(step);
    });
    const resizing = new ResizeObserver(() => made.setSize({ width: element.clientWidth, height: HEIGHT }));
    resizing.observe(element);
    return () => {
      resizing.disconnect();
      made.destroy();
    };
  }, []);

  useEffect(() => plot.current?.setData([times, ...lines.map(({ values }) => values)]));
  return (
    <div
      class="plot"
      ref={holder}
      role="img"
      aria-label={`${title} ${onOpenStep ? "by step" : "over time"}`}
    />
  );
}

const WHOLE_STEPS = [1, 10, 100, 1e3, 1e4, 1e5, 1e6].flatMap((power) => [power, 2 * power, 5 * power]);

const TIME_STEPS = [
  1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600, 10_800, 21_600, 86_400, 604_800, 2_592_000,
];

function timeLabel(seconds: number, step: number): string {
  if (step >= 86_400)
    return new Date(seconds * 1000).toLocaleDateString("en-GB", { day: "numeric", month: "short" });
  return clockTime(seconds).slice(0, step < 60 ? 8 : 5);
}
