"""Every command and every kind of model, at toy size."""

from accelerator.commands import Check, sets

SHORT = sets("train.env_steps=600", "train.random_steps=200", "train.round_steps=200", "eval.episodes=4")
PENDULUM = f"{SHORT} " + sets("env.id=gym:Pendulum-v1", "env.max_steps=25")
TINY_DREAMER = sets(
    *(f"models.dreamerv3.{size}" for size in ("deter=16", "blocks=2", "hidden=16", "head_hidden=16")),
    *("models.dreamerv3.classes=4", "actor.hidden=16", "actor.horizon=3", "train.window=4", "train.batch=4"),
)
SHORT_PLANS = sets("agent.horizon=4", "agent.budget=200", "eval.pairs=8")
PIXELS = sets("env.pixels=true", "env.image_size=16")
BRIEFLY = sets("agent.horizon=2", "agent.budget=40", "eval.horizon=2", "eval.pairs=2", "decisions.states=2")
GOALS = sets("goals.tolerance=0.3", "goals.along=4", "goals.near_budget=8", "goals.far_budget=8")
ROLES = sets("roles.trajectories=[3]", "roles.updates=100")
OWN_LOOP = (
    "import wmplan; agent, env = wmplan.load('smoke'), wmplan.make_env('pillars'); "
    "env.step(agent.act(env.reset(seed=0)[0])); print('{}')"
)
RATINGS = (
    "import csv, sys; rows = list(csv.DictReader(open('video/clips.csv'))); "
    "open('ratings.csv', 'w').write('clip,rating\\n' + ''.join(f\"{r['id']},{i + 1}\\n\" for i, r in "
    "enumerate(rows))); print('{}')"
)
DATA, VIDEO = ("minari", "h5py", "pandas", "pyarrow"), ("cv2", "pandas", "pyarrow")
# A check comes after the one that it waits for.
TOY = {
    "run": Check("run smoke --out smoke"),
    "run, C physics": Check(
        f"run smoke --out c {SHORT} " + sets("env.backend=c", "model.kind=hybrid", "model.precision=bfloat16")
    ),
    "run, pixels": Check(f"run smoke --out pixels {SHORT} {PIXELS}"),
    "run, dreamerv3": Check(f"run dreamerv3 --out dreamer {PENDULUM} {TINY_DREAMER}"),
    "run, default agent": Check(
        f"run --env pillars --out default {SHORT} {SHORT_PLANS} {sets('env.backend=c')}"
    ),
    "run, tdmpc": Check(
        f"run smoke --out tdmpc {PENDULUM} {BRIEFLY} {sets('preset=tdmpc', 'agent.budget=200')}"
    ),
    **{
        f"run, {kind}": Check(
            f"run smoke --out {kind} {SHORT} {PIXELS} {BRIEFLY} "
            + sets(f"model.kind={kind}", "env.max_steps=12", "train.batch=2", "train.window=4")
        )
        for kind in ("diffusion", "objects")
    },
    "run, goals": Check(
        f"run goals --env Pendulum-v1 --out goals {SHORT} {BRIEFLY} {GOALS} "
        + sets("train.planner_budget=40", "eval.validation_episodes=2")
    ),
    "assess": Check(
        f"assess exact_pendulum:ExactPendulum --env Pendulum-v1 --out assess {BRIEFLY} "
        + sets("eval.episodes=4", "env.max_steps=25")
    ),
    "sweep": Check(f"sweep smoke --out sweep --seeds 0,1 --together 2 {PENDULUM} {sets('model.kind=jepa')}"),
    "monitor": Check("monitor --example --out monitor", needs=DATA),
    "list": Check("list"),
    "evaluate, reasoning": Check("evaluate smoke --axes reasoning --out reasoning", "run"),
    "evaluate, shift": Check(f"evaluate smoke --axes shift --out shift {sets('shift.friction=[]')}", "run"),
    "evaluate, roles": Check(f"evaluate smoke --axes roles --episodes 4 --out roles {ROLES}", "run"),
    "compare": Check(
        "compare smoke --planners icem,gradient,oracle --budget 100 --episodes 2 --out compare", "run"
    ),
    "compare, guided": Check("compare dreamer --planners policy,guided --episodes 2", "run, dreamerv3"),
    "load, make_env": Check(f"-c {OWN_LOOP}", "run"),
    "export": Check("export smoke --out pillars-v0", "run", DATA),
    "run, offline": Check(
        "run offline --out offline "
        + sets("data.source=pillars-v0", "data.updates=40", "model.kind=ensemble"),
        "export",
    ),
    "run, study": Check(
        f"run gap --out study {ROLES} "
        + sets("study.runs=sweep/runs/seed0,sweep/runs/seed1", "study.trajectories=3", "eval.episodes=4"),
        "sweep",
        VIDEO,
    ),
    "report": Check("report sweep/runs/seed0 sweep/runs/seed1 --out report.html", "sweep"),
    "evaluate, video": Check(
        f"evaluate pixels --axes video {sets('video.backbone=none', 'video.frames=4')}", "run, pixels", VIDEO
    ),
    "video": Check(
        "video pixels/clips/generated pixels/clips/reference --backbone none --out video", "evaluate, video"
    ),
    "rate": Check("rate pixels/clips/generated", "evaluate, video"),
    "made-up ratings": Check(f"-c {RATINGS}", "video"),
    "agreement": Check("agreement video --ratings ratings.csv", "made-up ratings"),
}
