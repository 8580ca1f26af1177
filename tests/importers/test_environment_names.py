"""Recognising an environment by its name."""

import pytest

from configsvc.importers.environment_names import is_production


@pytest.mark.parametrize("name", ["Prod", "PRD_EU", "eu-production", "Produktion", "Produktiv", "producción", "Live"])
def test_names_of_production(name):
    assert is_production(name)


@pytest.mark.parametrize("name", ["pre_prod", "NON-PROD", "Pré prod", "PreProd", "eu_pre-prd", "product_test", "Dev"])
def test_names_that_are_not_production(name):
    assert not is_production(name)
