# Each target sets up .venv. To use an environment of your own instead: make gpu PYTHON=python
ifndef PYTHON
PYTHON = .venv/bin/python
RUNTIME = .venv/runtime
DEV = .venv/dev
endif

.PHONY: demo test benchmark gpu

DEMO = out/demo
ENCODER = distilbert/distilroberta-base
DECODER = distilbert/distilgpt2
BLANK = i take an umbrella [MASK] it is raining
PASSAGE = Sunlight falls on the leaves. The roots take in water. The leaves turn light and water into sugar. The plant uses the sugar to grow.

demo: $(RUNTIME)
	$(PYTHON) -m data_prep sample cocolm --out $(DEMO)/walks
	$(PYTHON) -m data_prep sample eigen --out $(DEMO)/influences
	$(PYTHON) train.py cocolm --model $(ENCODER) --train $(DEMO)/walks/train.jsonl --dev $(DEMO)/walks/dev.jsonl \
		--out $(DEMO)/cocolm --batch-size 32 --epochs 1 --lr 1e-4 --warmup 0.1 --eval-every 1000
	$(PYTHON) train.py eigen --model $(DECODER) --train $(DEMO)/influences/train.jsonl --dev $(DEMO)/influences/dev.jsonl \
		--out $(DEMO)/eigen --epochs 1.5 --lr 1e-4 --group-size 8 --eval-every 1000
	$(PYTHON) generate.py --model $(DECODER) --input $(DEMO)/influences/dev.jsonl --out $(DEMO)/before.jsonl --decode greedy --max-new-tokens 12
	$(PYTHON) generate.py --model $(DEMO)/eigen --input $(DEMO)/influences/dev.jsonl --out $(DEMO)/after.jsonl --decode greedy --max-new-tokens 12
	@export HF_HUB_DISABLE_PROGRESS_BARS=1; for model in $(ENCODER) $(DEMO)/cocolm; do \
		printf '\n== CoCoLM, %s: %s\n' $$model "$(BLANK)" && \
		$(PYTHON) eval.py probe --model $$model --text "$(BLANK)" && \
		$(PYTHON) eval.py probe --model $$model --data $(DEMO)/walks/dev.jsonl || exit; \
	done
	@for stage in before after; do \
		printf '\n== EIGEN on held-out processes, %s training\n' $$stage && \
		$(PYTHON) eval.py generations $(DEMO)/$$stage.jsonl --brief || exit; \
	done
	@printf '\n== An influence graph, drawn in %s. A run this short learns topics, but not yet signs.\n' $(DEMO)/graph.png
	@$(PYTHON) generate.py --model $(DEMO)/eigen --passage "$(PASSAGE)" --event "more sunlight" --plot $(DEMO)/graph.png

test: $(DEV)
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check .
	$(PYTHON) -m mypy
	$(PYTHON) -m pytest -q

benchmark: $(DEV)
	$(PYTHON) -m tests.benchmarks.commands
	$(PYTHON) -m tests.benchmarks.speed

gpu: $(DEV)
	$(PYTHON) -m tests.benchmarks.speed --tests

.venv/runtime: requirements.txt
	python3 -m venv .venv
	.venv/bin/pip install -q -r requirements.txt
	touch $@

.venv/dev: .venv/runtime pyproject.toml
	.venv/bin/pip install -q -e ".[dev]"
	touch $@
