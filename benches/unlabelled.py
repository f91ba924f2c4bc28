"""From real footage to a detector with no labels, and that detector against true boxes.

    python -m benches.unlabelled DIR [farm] [hand-held] [planted] [--steps N]

It needs the `train` and `eval` extras, and downloads OWL-ViT. Each run has a folder in DIR, where it resumes.
On a busy machine, `--steps` gives the model that an idle one would train within the time limit.
"""

import argparse
from pathlib import Path
from time import monotonic, process_time

from benches import farm
from benches.data import DATA
from fishtrack.video import VideoWriter
from fishtrack_exporters.datasets import read_dataset
from fishtrack_exporters.labelling import label_footage
from fishtrack_exporters.runs import MODEL, export_owlvit, train_detector
from fishtrack_exporters.scoring import detect, score
from fishtrack_exporters.student import student_recipe

SCORED = farm.TEST[::10]  # OWL-ViT is too slow for every frame


def train(video, folder, steps):
    started, cpu = monotonic(), process_time()
    dataset = label_footage([video], folder)
    train_detector(dataset, student_recipe(dataset, steps=steps), folder)
    print(f"This start took {monotonic() - started:.0f} s, and {process_time() - cpu:.0f} s of CPU time.")
    return folder / MODEL


def on_the_farm(folder, teacher, steps):
    if not (video := folder.with_suffix(".mp4")).exists():
        with VideoWriter(video, farm.SIZE, farm.FPS) as writer:
            for index, image in enumerate(farm.frames(farm.TRAIN)):
                writer.write(image, index / farm.FPS)
    model = train(video, folder, steps)
    ours, theirs = (farm.precision(farm.detections(each, SCORED), SCORED).ap50 for each in (model, teacher))
    hota = farm.tracking(farm.detections(model), refine=True, with_frames=True).hota
    return f"AP50 {ours:.1f} (target: its teacher's {theirs:.1f}, plus 3); HOTA {hota:.1f} (target 58)"


def hand_held(folder, teacher, steps):
    model = train(DATA / "video" / "aquarium-moving-camera.mp4", folder, steps)
    stills = all_stills(DATA / "images" / "aquarium-voc")
    ours, theirs = (score(detect(each, stills), stills, ("fish",)).mean.ap50 for each in (model, teacher))
    return f"AP50 {ours:.1f} (target: its teacher's {theirs:.1f}, plus 5)"


def all_stills(folder):
    dataset = read_dataset(folder)
    return [*dataset.train, *dataset.held_out]


def planted(folder, teacher, steps):
    model = train(video := DATA / "video" / "planted-tank.mp4", folder, steps)
    return f"see that no track is on a plant: fishtrack track {video} --model {model} -o DIR"


RUNS = {"farm": on_the_farm, "hand-held": hand_held, "planted": planted}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("runs", nargs="*", default=list(RUNS))
    parser.add_argument("--steps", type=int)
    arguments = parser.parse_args()
    if unknown := set(arguments.runs) - set(RUNS):
        parser.error(f"there is no run {unknown.pop()!r}")
    if not (teacher := arguments.folder / "owlvit.onnx").exists():
        export_owlvit(teacher)
    lines = [
        f"{name}: {RUNS[name](arguments.folder / name, teacher, arguments.steps)}" for name in arguments.runs
    ]
    print("", *lines, sep="\n")


if __name__ == "__main__":
    main()
