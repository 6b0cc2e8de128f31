# Each target sets up .venv. To use an environment of your own instead: make gpu PYTHON=python
ifndef PYTHON
PYTHON = .venv/bin/python
RUNTIME = .venv/runtime
DEV = .venv/dev
endif

.PHONY: demo test benchmark gpu

# A folder holds one run. After editing the walker, the sample or an option below: make demo DEMO=out/edited
DEMO = out/demo
ENCODER = distilbert/distilroberta-base
DECODER = distilbert/distilgpt2
# A CPU with bf16 instructions multiplies matrices several times as fast in bf16.
PRECISION := $(shell grep -qsE 'avx512_bf16|amx_bf16' /proc/cpuinfo && echo --precision bf16)
# RoBERTa's first vector starts out nearly the same for every text, so the two losses that read it need a push.
FOR_ROBERTA = --dropout 0 --loss-weight cooccurrence=5 next=5

demo: $(RUNTIME)
	$(PYTHON) -m data_prep sample cocolm --out $(DEMO)/walks
	$(PYTHON) -m data_prep sample eigen --out $(DEMO)/influences
	$(PYTHON) train.py cocolm --model $(ENCODER) --train $(DEMO)/walks/train.jsonl --dev $(DEMO)/walks/dev.jsonl \
		--out $(DEMO)/cocolm --batch-size 16 --max-steps 250 --lr 2e-4 --warmup 0.05 --freeze-layers 3 \
		$(FOR_ROBERTA) $(PRECISION)
	$(PYTHON) train.py eigen --model $(DECODER) --train $(DEMO)/influences/train.jsonl --without reverse hop \
		--out $(DEMO)/eigen --batch-size 24 --group-size 12 --max-steps 900 --lr 3e-4 $(PRECISION)
	@HF_HUB_DISABLE_PROGRESS_BARS=1 $(PYTHON) -m docs.demo $(DEMO) $(ENCODER) $(DECODER) $(PRECISION)

test: $(DEV)
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check .
	$(PYTHON) -m mypy
	OMP_NUM_THREADS=1 $(PYTHON) -m pytest -q -n auto --maxprocesses 4 --dist loadfile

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
