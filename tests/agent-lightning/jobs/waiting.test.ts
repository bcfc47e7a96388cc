import { expect, test } from "vitest";
import { JobNotes } from "../../../src/agent-lightning/jobs/job-notes.js";
import { JobView } from "../../../src/agent-lightning/jobs/job-view.js";
import { ROLLOUT_LABEL } from "../../../src/agent-lightning/jobs/manifest.js";
import { deferred } from "../../../src/scope/deferred.js";

function notesWith(error_message) {
  const gateway = { isUp: true, refused: 0, taken: [] };
  async function annotate(annotation) {
    if (gateway.isUp) return void gateway.taken.push(annotation);
    gateway.refused++;
    throw new Error("away");
  }
  return { gateway, notes: new JobNotes({ rollout: { status: { error_message } }, annotate }) };
}

test("what the gateway missed is sent again, unless it is out of date", async () => {
  const { gateway, notes } = notesWith(null);
  gateway.isUp = false;
  notes.setJobName("job");
  notes.setWaiting("ErrImagePull");
  notes.setWaiting("ImagePullBackOff");
  await expect.poll(() => gateway.refused).toBeGreaterThan(0);
  gateway.isUp = true;
  await expect.poll(() => gateway.taken).toEqual([{ jobName: "job" }, { note: "Waiting: ImagePullBackOff" }]);
});

test("a gateway that stays away does not hold up the end", async () => {
  const { gateway, notes } = notesWith(null);
  gateway.isUp = false;
  notes.setJobName("job");
  await notes.end();
  expect(gateway.refused).toBe(1);
});

test("an earlier controller's reason is taken back once the pod runs", async () => {
  const { gateway, notes } = notesWith("Waiting: Unschedulable");
  notes.setWaiting(undefined);
  await notes.end();
  expect(gateway.taken).toEqual([{ note: null }]);
});

test("a slow read does not undo what the watch told meanwhile", async () => {
  const podThatIs = (phase) => ({
    metadata: { uid: "a", labels: { [ROLLOUT_LABEL]: "l" } },
    status: { phase },
  });
  const answer = deferred();
  const view = new JobView(
    { json: () => answer.promise },
    "job",
    { label: "l" },
    new AbortController().signal,
  );
  const read = view.readPods();
  view.onPod(podThatIs("Running"), false);
  answer.resolve({ items: [podThatIs("Pending")] });
  await read;
  expect(view.pod.status.phase).toBe("Running");
});
